"""Starting a host's program under a guard, and talking to it."""

import asyncio
import contextlib
import json
import os
import shutil
import signal
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

from mcp_node import hosts
from mcp_node.hosts.headless import HostFailed, Json
from mcp_node.jobs import limits

# -I: the folder is the asker's choice, and must not supply modules. A file starts sooner than -m,
# and -S leaves finding the installed packages until the program is running.
_GUARD = [sys.executable, "-I", "-S", str(Path(__file__).with_name("guard.py"))]

# What a host tells its children about one conversation. The node inherits these from whichever
# conversation happened to start it, and one of them is the token that wakes that conversation.
_NOT_INHERITED = (
    "CLAUDECODE",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_MESSAGING_",
    "CLAUDE_CODE_SESSION_",
    "CLAUDE_PID",
    "CLAUDE_PROJECT_DIR",
    "CODEX_SANDBOX",
    "CODEX_SESSION_ID",
    "CODEX_THREAD_ID",
    "OPENCODE_PID",
    "MESH_INVITE",
    "TMUX",
)


class Guarded:
    """A running program. See `hosts.headless.Program` for what each method promises."""

    def __init__(self, title: str, process: Process) -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        self._title = title
        self._process = process
        self._stdin, self._stdout = process.stdin, process.stdout
        self._complaint = asyncio.create_task(self._last_complaint())

    def write(self, text: str) -> None:
        self._stdin.write(text.encode())

    def send(self, message: Json) -> None:
        self.write(json.dumps(message) + "\n")

    def close_input(self) -> None:
        self._stdin.close()

    async def receive(self) -> Json:
        if (event := await self.next_event()) is None:
            raise await self.failure()
        return event

    async def next_event(self) -> Json | None:
        while True:
            # Other output, such as a plugin's greeting or a line past the limit, is no event.
            with contextlib.suppress(ValueError):
                if not (line := await self._stdout.readline()):
                    return None
                if isinstance(event := json.loads(line), dict) and event:
                    return event

    async def output(self) -> str:
        self.close_input()
        printed = await self._stdout.read()
        if await self._process.wait():
            raise await self.failure()
        return printed.decode(errors="replace")

    async def failure(self) -> HostFailed:
        status, complaint = await self._process.wait(), await self._complaint
        return HostFailed(
            f"{self._title} ended with status {status} and gave no answer. {complaint}".strip()
        )

    async def ended(self, timeout_s: float) -> None:
        """Wait for the end, reading on, because a program that is stuck on a write cannot end."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while await self._stdout.read(65536):
                    pass
                await self._process.wait()

    async def _last_complaint(self) -> str:
        assert self._process.stderr is not None
        tail = b""
        while chunk := await self._process.stderr.read(65536):
            tail = (tail + chunk)[-limits.COMPLAINT_BYTES :]
        return tail.decode(errors="replace").strip()


class HostLauncher:
    """Starts one host's program. Only one program runs at a time for each `lock`, a folder."""

    def __init__(self, host: str, environ: Mapping[str, str], lock: Path | None = None) -> None:
        package = hosts.package(host)
        self.environ: Mapping[str, str] = {
            name: value for name, value in environ.items() if not name.startswith(_NOT_INHERITED)
        }
        self._title: str = package.TITLE
        self._lock = lock
        found = shutil.which(package.PROGRAM, path=environ.get("PATH", os.defpath))
        if found is None:
            raise HostFailed(
                f"{self._title} is not installed: the node's PATH has no `{package.PROGRAM}`. Its "
                "user can install it, then run `mesh down` and `mesh up` in a shell that finds it."
            )
        self._program = os.path.abspath(found)

    @contextlib.asynccontextmanager
    async def start(
        self, arguments: Sequence[str], cwd: Path, environ: Mapping[str, str] | None = None
    ) -> AsyncIterator[Guarded]:
        theirs, ours = os.pipe()
        with os.fdopen(ours, "wb") as lifeline:
            try:
                process = await asyncio.create_subprocess_exec(
                    *(*_GUARD, str(theirs), str(self._lock or ""), self._program, *arguments),
                    cwd=cwd,
                    env={**self.environ, "PWD": str(cwd), **(environ or {})},
                    stdin=PIPE,
                    stdout=PIPE,
                    stderr=PIPE,
                    limit=limits.HOST_LINE_BYTES,
                    pass_fds=[theirs],
                    start_new_session=True,
                )
            except OSError as error:
                raise HostFailed(f"Cannot start {self._title} in {cwd}: {error}") from error
            finally:
                os.close(theirs)
            program = Guarded(self._title, process)
            try:
                yield program
                program.close_input()
                await program.ended(limits.EXIT_WAIT_S)
            finally:
                lifeline.close()
                await _outlast(program, process)


async def _outlast(program: Guarded, guard: Process) -> None:
    await program.ended(limits.GUARD_WAIT_S)
    if guard.returncode is None or guard.returncode < 0:
        # The guard was stopped or killed, so it has ended nothing.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(guard.pid, signal.SIGKILL)
