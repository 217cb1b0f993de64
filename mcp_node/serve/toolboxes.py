"""The MCP server for each choice of tool sets, made when a client first asks for it."""

from mcp_node.core import Core
from mcp_node.serve.mcp import Toolbox
from mcp_node.serve.tools import chosen_toolsets, instructions

# Every tool set needs a registered agent, and sends it notices.
_ALWAYS = ("register_agent", "get_inbox")


class Toolboxes:
    def __init__(self, node: Core) -> None:
        self._node = node
        self._made: dict[tuple[str, ...], Toolbox] = {}

    def __getitem__(self, choice: str | None) -> Toolbox:
        toolsets = chosen_toolsets(choice)
        if toolsets not in self._made:
            operations = self._node.operations
            offered = [o for o in operations if o.toolset in toolsets or o.name in _ALWAYS]
            self._made[toolsets] = Toolbox(
                operations, offered, instructions(toolsets), self._node.conversations.caller
            )
        return self._made[toolsets]
