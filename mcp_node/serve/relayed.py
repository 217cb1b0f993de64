"""The node's end of the stdio relay.

After the hello come lines of MCP, each behind a tag `SLOT.NUMBER` and a space. The node answers
every line under its tag, with nothing after the space if MCP has no reply. So the relay knows what
to send again after a restart without reading MCP at all. A line tagged `ticket` gives it the
session's ticket to present then. One tagged `post` has a hint for its host, and it answers under
that tag with what went wrong, if anything. Its first line is empty, and says that it is listening.
"""

import asyncio
import logging
from collections import deque
from contextlib import suppress

from pydantic_core import to_json

from mcp_node.agents.caller import Client
from mcp_node.agents.conversations import Conversations
from mcp_node.core import Core
from mcp_node.retries import Attempt
from mcp_node.serve.hello import RelayHello
from mcp_node.serve.mcp import Session, parse
from mcp_node.serve.toolboxes import Toolboxes
from mesh.errors import MeshError

logger = logging.getLogger(__name__)


async def serve_relay(
    node: Core,
    toolboxes: Toolboxes,
    hello: RelayHello,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
) -> None:
    client = Client(
        "stdio",
        id=hello.id,
        cwd=hello.cwd,
        host_pid=hello.host_pid,
        env=hello.env,
        name=hello.name,
        team=hello.team,
    )
    session = Session(toolboxes[hello.tools], client, hello.ticket)
    writer.write(b'{"result":{}}\n')
    try:
        await _Relayed(node.conversations, session, writer).serve(reader)
    except (ConnectionError, ValueError) as error:
        logger.debug("lost a relay: %s", error)
    # Not reached when the node stops: its agents are not gone, and their relays will be back.
    node.conversations.disconnected(client)


class _Relayed:
    def __init__(
        self, conversations: Conversations, session: Session, writer: asyncio.StreamWriter
    ) -> None:
        self._conversations = conversations
        self._session = session
        self._writer = writer
        self._tasks: set[asyncio.Task[None]] = set()
        self._slots_used: set[str] = set()
        self._program: str | None = None
        self._posts: deque[asyncio.Future[str]] = deque()
        session.client.post = self._post

    async def serve(self, reader: asyncio.StreamReader) -> None:
        await reader.readline()
        await self._introduce()
        try:
            while (line := await reader.readline()).endswith(b"\n"):
                if line.startswith(b"post "):
                    self._posted(line[5:-1].decode())
                    continue
                task = asyncio.create_task(self._answer(line))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)
                await self._writer.drain()
        finally:
            for task in self._tasks:
                task.cancel()

    async def _introduce(self) -> None:
        """A resumed conversation is online, and can be woken, before it makes any call."""
        # If the name is taken, each call says so, which is where the model will see it.
        with suppress(MeshError):
            await self._conversations.caller(self._session.client, {}, {})

    async def _post(self, hint: str) -> str:
        answer: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._posts.append(answer)
        self._writer.write(b"post %b\n" % to_json(hint))
        return await answer

    def _posted(self, complaint: str) -> None:
        if not (answer := self._posts.popleft()).done():
            answer.set_result(complaint)

    async def _answer(self, line: bytes) -> None:
        tag, _, raw = line.partition(b" ")
        slot, _, number = tag.decode().partition(".")
        client = self._session.client
        relayed = Attempt(f"{client.id} {slot}", number, new=slot in self._slots_used)
        self._slots_used.add(slot)  # a line that is sent again is the first in its slot
        reply = await self._session.handle(parse(raw), relayed=relayed)
        if client.program != self._program:
            self._program = client.program
            await self._introduce()
            self._writer.write(b"ticket %b\n" % self._session.ticket.encode())
        self._writer.write(b"%b %b\n" % (tag, to_json(reply) if reply else b""))
