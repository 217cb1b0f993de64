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
from functools import partial
from typing import cast

from pydantic_core import to_json

from mcp_node import eager
from mcp_node.agents.caller import Client
from mcp_node.agents.conversations import Conversations
from mcp_node.core import Core
from mcp_node.limits import MAX_REQUEST_BYTES
from mcp_node.lines import completed
from mcp_node.retries import Attempt
from mcp_node.serve.hello import RelayHello
from mcp_node.serve.mcp import Session
from mcp_node.serve.messages import Incoming, parse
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
    if reader.at_eof() or writer.is_closing():
        return
    await _Relayed(node.conversations, session, cast(asyncio.Transport, writer.transport)).serve()
    # Not reached when the node stops: its agents are not gone, and their relays will be back.
    node.conversations.disconnected(client)


class _Relayed(asyncio.Protocol):
    """Takes over from the stream that read the hello, to answer each line as it arrives."""

    def __init__(
        self, conversations: Conversations, session: Session, transport: asyncio.Transport
    ) -> None:
        self._conversations = conversations
        self._session = session
        self._transport = transport
        self._unfinished = bytearray()
        self._early: list[bytes] | None = []
        self._heard = asyncio.Event()
        self._lost = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._slots_used: set[str] = set()
        self._program: str | None = None
        self._posts: deque[asyncio.Future[str]] = deque()
        session.client.post = self._post

    async def serve(self) -> None:
        self._transport.set_protocol(self)
        self._transport.write(b'{"result":{}}\n')
        try:
            await self._heard.wait()
            await self._introduce()
            asyncio.get_running_loop().call_soon(self._open)
            await self._lost.wait()
        finally:
            for task in self._tasks:
                task.cancel()

    def _open(self) -> None:
        early, self._early = self._early or [], None
        if not self._transport.is_closing():
            self._transport.resume_reading()
            self.data_received(b"".join(early).partition(b"\n")[2])

    def data_received(self, data: bytes) -> None:
        if self._early is not None:
            self._early.append(data)
            self._transport.pause_reading()
            self._heard.set()
            return
        for line in completed(self._unfinished, data):
            tag, _, rest = line.partition(b" ")
            if tag == b"post":
                self._posted(rest.decode())
                continue
            message = parse(rest)
            eager.run(self._answer(tag, message), partial(self._adopt, message))
        if len(self._unfinished) > MAX_REQUEST_BYTES:
            self._transport.abort()

    def _adopt(self, message: Incoming, task: asyncio.Task[None]) -> None:
        self._session.runs_in(task, message)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def eof_received(self) -> None:
        self.connection_lost(None)

    def connection_lost(self, exc: Exception | None) -> None:
        logger.debug("lost a relay: %s", exc)
        for task in self._tasks:  # at once, or a wait could take mail that nobody will see
            task.cancel()
        self._tasks.clear()
        self._heard.set()
        self._lost.set()

    def pause_writing(self) -> None:
        self._transport.pause_reading()

    def resume_writing(self) -> None:
        self._transport.resume_reading()

    async def _introduce(self) -> None:
        """A resumed conversation is online, and can be woken, before it makes any call."""
        # If the name is taken, each call says so, which is where the model will see it.
        with suppress(MeshError):
            await self._conversations.caller(self._session.client, {}, {})

    async def _post(self, hint: str) -> str:
        answer: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._posts.append(answer)
        self._transport.write(b"post %b\n" % to_json(hint))
        return await answer

    def _posted(self, complaint: str) -> None:
        if not (answer := self._posts.popleft()).done():
            answer.set_result(complaint)

    async def _answer(self, tag: bytes, message: Incoming) -> None:
        client = self._session.client
        slot, _, number = tag.decode().partition(".")
        relayed = Attempt(f"{client.id} {slot}", number, new=slot in self._slots_used)
        self._slots_used.add(slot)  # a line that is sent again is the first in its slot
        reply = await self._session.handle(message, relayed)
        if client.program != self._program:
            self._program = client.program
            await self._introduce()
            self._transport.write(b"ticket %b\n" % self._session.ticket.encode())
        self._transport.write(b"%b %b\n" % (tag, reply.encoded if reply else b""))
