"""Codex, by OpenAI."""

from mcp_node.hosts import settings_folder

TITLE = "Codex"
PROGRAM = "codex"
CLIENT = "codex"

folder = settings_folder(".codex", "CODEX_HOME")
