"""Kimi Code, by Moonshot AI."""

from mcp_node.hosts import settings_folder

TITLE = "Kimi Code"
PROGRAM = "kimi"
CLIENT = "kimi"

folder = settings_folder(".kimi-code", "KIMI_CODE_HOME")
