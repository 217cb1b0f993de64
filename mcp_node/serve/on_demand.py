"""The two MCP doors, loaded when the first client comes.

The MCP SDK is half of a node's start-up time and a quarter of its memory. A node that only carries
mail, or only serves the command line, never pays for it.
"""

import asyncio
import gc
import importlib
from typing import TYPE_CHECKING

from aiohttp import web

from mcp_node.core import Core
from mcp_node.serve.hello import RelayHello
from mcp_node.serve.http import HttpDoor

if TYPE_CHECKING:
    from mcp_node.serve.doors import McpDoors


class McpOnDemand:
    def __init__(self, node: Core, http: HttpDoor) -> None:
        self._node = node
        self._doors: McpDoors | None = None
        for method in ("POST", "GET", "DELETE"):
            http.route(method, "/mcp", self._serve_http)

    async def serve_relay(
        self, hello: RelayHello, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        await (await self._loaded()).serve_relay(hello, reader, writer)

    async def _serve_http(self, request: web.Request) -> web.StreamResponse:
        doors = self._doors or await self._loaded()
        return await doors.http.handlers[request.method](request)

    async def _loaded(self) -> "McpDoors":
        if self._doors is None:
            module = await asyncio.to_thread(importlib.import_module, "mcp_node.serve.doors")
            if self._doors is None:
                self._doors = module.McpDoors(self._node)
                gc.freeze()
        return self._doors
