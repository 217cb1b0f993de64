"""A worker's only way to the node: MCP on a socket of the job's own, with a few tools.

Whoever connects there is that job's worker, so no call names a job or an agent, and none can name
another. The socket is gone when the turn is over.
"""

import asyncio
import importlib
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import Field
from pydantic_core import to_json

from mcp_node.agents.caller import Caller, Client
from mcp_node.agents.model import Agent
from mcp_node.core import Core
from mcp_node.hosts.headless import ToolServer
from mcp_node.jobs.journal import Journal
from mcp_node.jobs.limits import EXIT_WAIT_S, MAX_DEPTH, MAX_NOTE_BYTES, MAX_REPORTS
from mcp_node.jobs.model import Job, Prompt
from mcp_node.jobs.wording import WORKER_INSTRUCTIONS
from mcp_node.limits import MAX_REQUEST_BYTES
from mcp_node.operations import Args, Done, Operation, declared, operation
from mcp_node.system import socket_path
from mesh.errors import MeshError

_PIPE = [sys.executable, "-I", "-S", str(Path(__file__).with_name("pipe.py"))]


class Report(Args):
    summary: Annotated[Prompt, Field(max_length=MAX_NOTE_BYTES)]
    blocked: bool = False


class Note(Args):
    body: Prompt


class WorkerTools:
    def __init__(self, journal: Journal, job_id: str) -> None:
        self._journal = journal
        self._job_id = job_id
        self._reports = 0

    @operation(toolset="worker")
    def report_progress(self, caller: Caller, args: Report) -> Done:
        """Record a milestone. With blocked, wake the asker: say what you need, then end your turn.
        If you can go on after all, report again without it.
        """
        job = self._counted()
        if args.blocked:
            self._journal.record(job, "blocked", args.summary, status="blocked")
        else:
            self._journal.record(job, "milestone", args.summary, status="running")
        return Done()

    @operation(toolset="worker")
    def send_message(self, caller: Caller, args: Note) -> Done:
        """Mail the agent that asked, and wake it. Only for what cannot wait for your result."""
        self._journal.record(self._counted(), "message", args.body)
        return Done()

    def _counted(self) -> Job:
        self._reports += 1
        if self._reports > MAX_REPORTS:
            raise MeshError(
                "not_allowed", f"A turn has {MAX_REPORTS} reports. Put the rest in your result."
            )
        return self._journal[self._job_id]


class Door:
    def __init__(self, node: Core, journal: Journal) -> None:
        self._node = node
        self._journal = journal

    @asynccontextmanager
    async def open(
        self, job: Job, agent: Agent, client: Client, scratch: Path
    ) -> AsyncIterator[ToolServer]:
        """Serve the job's worker, and give the command by which its host reaches the socket."""

        async def identify(*_: object) -> Caller:
            return Caller(client, known_agent=agent, cwd=client.cwd)

        # The MCP SDK is slow to load, so it is loaded at first need, and off the loop.
        await asyncio.to_thread(importlib.import_module, "mcp_node.serve.mcp")
        from mcp_node.serve.mcp import Session, Toolbox, parse

        toolbox = Toolbox(self._node.operations, self._tools(job), WORKER_INSTRUCTIONS, identify)
        calls: set[asyncio.Task[None]] = set()
        lines: dict[asyncio.StreamWriter, asyncio.Task[None]] = {}

        async def answer(session: Session, line: bytes, writer: asyncio.StreamWriter) -> None:
            if reply := await session.handle(parse(line)):
                writer.write(to_json(reply) + b"\n")

        async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            session = Session(toolbox, client)
            try:
                with suppress(ConnectionError, ValueError):  # ValueError: a line past the limit
                    while line := await reader.readline():
                        calls.add(task := self._node.spawn(answer(session, line, writer)))
                        task.add_done_callback(calls.discard)
            finally:
                writer.close()

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            lines[writer] = self._node.spawn(converse(reader, writer))

        async def hang_up() -> None:
            for task in calls:
                task.cancel()
            for writer in lines:
                with suppress(OSError):
                    writer.write_eof()
            if lines:
                await asyncio.wait(lines.values(), timeout=EXIT_WAIT_S)

        path = socket_path(str(scratch), "tools.sock")
        server = await asyncio.start_unix_server(accept, path, limit=MAX_REQUEST_BYTES)
        try:
            yield ToolServer([*_PIPE, path], hang_up)
        finally:
            server.close()
            Path(path).unlink(missing_ok=True)
            for task in (*calls, *lines.values()):
                task.cancel()

    def _tools(self, job: Job) -> list[Operation]:
        own = WorkerTools(self._journal, job.id)
        tools = [replace(each, run=getattr(own, each.name)) for each in declared(WorkerTools)]
        if not job.is_remote and job.order.depth < MAX_DEPTH:
            tools += [each for each in self._node.operations if each.toolset == "jobs"]
        return tools
