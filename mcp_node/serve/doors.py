"""MCP through the relay and over HTTP, on the same toolboxes."""

from functools import partial

from mcp_node.core import Core
from mcp_node.serve.relayed import serve_relay
from mcp_node.serve.streamable import StreamableHttp
from mcp_node.serve.toolboxes import Toolboxes


class McpDoors:
    def __init__(self, node: Core) -> None:
        toolboxes = Toolboxes(node)
        self.http = StreamableHttp(node, toolboxes)
        self.serve_relay = partial(serve_relay, node, toolboxes)
