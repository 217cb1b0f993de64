"""Gemini CLI, by Google."""

from mcp_node.hosts import settings_folder

TITLE = "Gemini CLI"
PROGRAM = "gemini"
CLIENT = "gemini"

folder = settings_folder(".gemini", "GEMINI_CLI_HOME", ".gemini")
