"""The node's end: starts the two processes when they are needed, and stops them."""

import asyncio
import pickle
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from mcp_node.context.reader import indexer, server
from mcp_node.context.reader.library import INDEX_FOLDER, Library
from mesh.errors import MeshError

P = ParamSpec("P")
R = TypeVar("R")

# Starting again costs about half a second. Staying costs about 70 MB.
IDLE_S = 600
MAX_WAITING = 200


class Reader:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._starting = asyncio.Lock()
        self._server: Process | None = None
        self._indexer: Process | None = None
        self._listener: asyncio.Task[None] | None = None
        self._waiting: deque[asyncio.Future[Any]] = deque()
        self._last_used = 0.0

    async def ask(
        self, method: Callable[Concatenate[Library, P], R], *args: P.args, **_: P.kwargs
    ) -> R:
        """Runs a method of `Library` in the reader process."""
        if len(self._waiting) >= MAX_WAITING:
            raise MeshError("busy", "Too many reads are waiting. Try again in a moment.")
        self._last_used = time.monotonic()
        process = self._server or await self._start()
        assert process.stdin
        reply: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._waiting.append(reply)
        process.stdin.write(pickle.dumps((method.__name__, args)))
        return await reply

    async def index_in_background(self) -> None:
        async with self._starting:
            if self._indexer is None or self._indexer.returncode is not None:
                self._indexer = await self._spawn(indexer.__name__, DEVNULL)

    async def refresh_index(self) -> None:
        """Keeps an index that exists from holding on to what the hosts have deleted."""
        if (self._home / INDEX_FOLDER).exists():
            await self.index_in_background()

    async def stop_if_idle(self) -> None:
        async with self._starting:
            if not self._waiting and time.monotonic() - self._last_used > IDLE_S:
                await self._stop_server()

    async def close(self) -> None:
        await self._stop_server()
        await _stop(self._indexer)

    async def _start(self) -> Process:
        async with self._starting:
            if self._server is None:
                self._server = await self._spawn(server.__name__, PIPE)
                self._listener = asyncio.create_task(self._listen(self._server))
            return self._server

    async def _stop_server(self) -> None:
        process, self._server = self._server, None
        await _stop(process)
        if self._listener:
            await self._listener

    async def _spawn(self, module: str, pipes: int) -> Process:
        # -P: a project that the node was started in must not supply its modules.
        return await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", module, self._home, stdin=pipes, stdout=pipes
        )

    async def _listen(self, process: Process) -> None:
        assert process.stdout
        with suppress(asyncio.IncompleteReadError):
            while True:
                length = int.from_bytes(await process.stdout.readexactly(server.LENGTH_BYTES))
                self._settle(*pickle.loads(await process.stdout.readexactly(length)))
        self._server = None
        while self._waiting:
            self._settle(
                "internal_error", "The reader process ended. Try again, or see `mesh logs`."
            )

    def _settle(self, code: str | None, value: Any) -> None:
        reply = self._waiting.popleft()
        if reply.cancelled():
            return
        if code is None:
            reply.set_result(value)
        else:
            reply.set_exception(MeshError(code, value))


async def _stop(process: Process | None) -> None:
    if process and process.returncode is None:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
