"""The node's Unix socket, which only its user can open. The relay and the commands come in here.

A connection opens with one line of JSON, and the node answers with one: `{"result": ...}` or
`{"error": ..., "message": ...}`. That is all of a command.
For the relay, `mcp_node.serve.relayed` says what follows.
"""

import asyncio
import logging
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from pydantic_core import to_json

from mcp_node.agents.caller import Caller, Client
from mcp_node.agents.model import Agent
from mcp_node.core import Core
from mcp_node.limits import LONGEST_WAIT_S, MAX_REQUEST_BYTES
from mcp_node.serve.hello import CommandHello, RelayHello, read_hello
from mcp_node.serve.on_demand import McpOnDemand
from mesh.errors import MeshError

logger = logging.getLogger(__name__)


class UnixDoor:
    def __init__(self, node: Core, mcp: McpOnDemand) -> None:
        self._node = node
        self._mcp = mcp

    @asynccontextmanager
    async def serving(self, path: str) -> AsyncIterator[None]:
        server = await asyncio.start_unix_server(self._accept, path, limit=MAX_REQUEST_BYTES)
        os.chmod(path, 0o600)
        try:
            yield
        finally:
            # A socket that is gone tells the relays that the node was stopped and did not crash.
            Path(path).unlink(missing_ok=True)
            server.close()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._node.spawn(self._converse(reader, writer))

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            if line := await reader.readline():
                hello = read_hello(line)
                if isinstance(hello, RelayHello):
                    await self._mcp.serve_relay(hello, reader, writer)
                else:
                    await self._command(hello, reader, writer)
        except MeshError as error:
            writer.write(to_json(error.as_json()) + b"\n")
        except (ConnectionError, ValueError) as error:  # ValueError: a line past the limit
            logger.debug("dropped a local connection: %s", error)
        finally:
            writer.close()

    async def _command(
        self, hello: CommandHello, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        # A command that is interrupted must not go on waiting, and take mail that nobody sees.
        running = self._node.spawn(self._run(hello))
        hung_up = self._node.spawn(_until_closed(reader))
        hung_up.add_done_callback(lambda _: running.cancel())
        try:
            writer.write(await running + b"\n")
        finally:
            hung_up.cancel()

    async def _run(self, hello: CommandHello) -> bytes:
        client = Client("cli", cwd=hello.cwd, name=hello.name, team=hello.team)
        caller = Caller(client, cwd=hello.cwd, longest_wait_s=LONGEST_WAIT_S, room=sys.maxsize)
        try:
            called = self._node.operations.find(hello.operation, only_tools=hello.only_tools)
            if hello.as_agent:
                caller.known_agent = await self._agent(hello)
                self._node.agents.touch(caller.known_agent)
            result = await self._node.operations.call(called, caller, hello.arguments)
        except MeshError as error:
            return to_json(error.as_json())
        return b'{"result":%b}' % result

    async def _agent(self, hello: CommandHello) -> Agent:
        if hello.name is None and hello.for_mail:
            return await self._node.conversations.correspondent(hello.team, hello.cwd)
        return await self._node.conversations.acting_as(hello.name, hello.team, hello.cwd)


async def _until_closed(reader: asyncio.StreamReader) -> None:
    with suppress(ConnectionError):
        await reader.read(1)
