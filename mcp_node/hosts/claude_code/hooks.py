"""Claude Code's hook events."""

from mcp_node.hosts.events import Dialect

DIALECT = Dialect()
