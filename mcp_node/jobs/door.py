"""A worker's only way to the node: MCP on a socket of the job's own, with a few tools.

Whoever connects there is that job's worker, so no call names a job or an agent, and none can name
another. The socket is gone when the turn is over.
"""

import asyncio
import importlib
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from mcp_node.agents.caller import Caller, Client
from mcp_node.agents.model import Agent
from mcp_node.core import Core
from mcp_node.jobs.access import Access
from mcp_node.jobs.journal import Journal
from mcp_node.jobs.limits import MAX_DEPTH, MAX_NOTE_BYTES, MAX_REPORTS
from mcp_node.jobs.model import Job, Kind, Prompt, Status
from mcp_node.jobs.wording import WORKER_INSTRUCTIONS
from mcp_node.limits import MAX_REQUEST_BYTES
from mcp_node.operations import Args, Done, Operation, declared, operation
from mcp_node.system import socket_path
from mesh.errors import MeshError

_PIPE = [sys.executable, "-I", "-S", str(Path(__file__).with_name("pipe.py"))]

if TYPE_CHECKING:
    from mcp_node.serve.messages import Reply

Answerer = Callable[[bytes], Awaitable["Reply | None"]]
"""Gives the reply to one line of MCP, if it has one."""


class Report(Args):
    summary: Annotated[Prompt, Field(max_length=MAX_NOTE_BYTES)]
    blocked: bool = False


class Note(Args):
    body: Prompt


class WorkerTools:
    def __init__(self, journal: Journal, access: Access, job: Job) -> None:
        self._journal = journal
        self._access = access
        self._job = job
        self._reports = 0

    @operation(toolset="worker")
    async def report_progress(self, caller: Caller, args: Report) -> Done:
        """Record a milestone. With blocked, wake the asker: say what you need, then end your turn.
        If you can go on after all, report again without it.
        """
        if args.blocked:
            return await self._tell("blocked", args.summary, status="blocked")
        return await self._tell("milestone", args.summary, status="running")

    @operation(toolset="worker")
    async def send_message(self, caller: Caller, args: Note) -> Done:
        """Mail the agent that asked, and wake it. Only for what cannot wait for your result."""
        return await self._tell("message", args.body)

    async def _tell(self, kind: Kind, text: str, **changes: Status) -> Done:
        self._reports += 1
        if self._reports > MAX_REPORTS:
            raise MeshError(
                "not_allowed", f"A turn has {MAX_REPORTS} reports. Put the rest in your result."
            )
        text = await self._access.for_asker(self._job, text)
        self._journal.record(self._journal[self._job.id], kind, text, **changes)
        return Done()


class _Lines:
    """The connections to one job's socket, and the calls under way on them."""

    def __init__(self, node: Core, new_session: Callable[[], Answerer]) -> None:
        self._node = node
        self._new_session = new_session
        self._tasks: set[asyncio.Task[None]] = set()

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._tasks.add(self._node.spawn(self._converse(reader, writer)))

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        session = self._new_session()

        async def answer(line: bytes) -> None:
            if reply := await session(line):
                writer.write(reply.encoded + b"\n")

        try:
            with suppress(ConnectionError, ValueError):  # ValueError: a line past the limit
                while line := await reader.readline():
                    self._tasks.add(task := self._node.spawn(answer(line)))
                    task.add_done_callback(self._tasks.discard)
        finally:
            writer.close()


class Door:
    def __init__(self, node: Core, journal: Journal, access: Access) -> None:
        self._node = node
        self._access = access
        self._journal = journal

    @asynccontextmanager
    async def open(
        self, job: Job, agent: Agent, client: Client, scratch: Path
    ) -> AsyncIterator[list[str]]:
        """Serve the job's worker, and give the command by which its host reaches the socket."""

        async def identify(*_: object) -> Caller:
            return Caller(client, known_agent=agent, cwd=client.cwd)

        # The MCP SDK is slow to load, so it is loaded at first need, and off the loop.
        await asyncio.to_thread(importlib.import_module, "mcp_node.serve.mcp")
        from mcp_node.serve.mcp import Session, Toolbox
        from mcp_node.serve.messages import parse

        toolbox = Toolbox(self._node.operations, self._tools(job), WORKER_INSTRUCTIONS, identify)

        def new_session() -> Answerer:
            session = Session(toolbox, client)
            return lambda line: session.handle(parse(line))

        lines = _Lines(self._node, new_session)
        path = socket_path(str(scratch), "tools.sock")
        server = await asyncio.start_unix_server(lines.accept, path, limit=MAX_REQUEST_BYTES)
        # The tools' schemas are built while the host starts, and not once it waits for them.
        asyncio.get_running_loop().call_soon(lambda: toolbox.tools)
        try:
            yield [*_PIPE, path]
        finally:
            server.close()
            Path(path).unlink(missing_ok=True)
            lines.close()

    def _tools(self, job: Job) -> list[Operation]:
        own = WorkerTools(self._journal, self._access, job)
        tools = [replace(each, run=getattr(own, each.name)) for each in declared(WorkerTools)]
        if not job.is_remote and job.order.depth < MAX_DEPTH:
            tools += [each for each in self._node.operations if each.toolset == "jobs"]
        return tools
