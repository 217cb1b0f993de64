"""Cursor: the editor and its command-line agent."""

from mcp_node.hosts import settings_folder

TITLE = "Cursor"
PROGRAM = "cursor-agent"
CLIENT = "cursor"

folder = settings_folder(".cursor")
