"""Claude Code, by Anthropic."""

from mcp_node.hosts import settings_folder

TITLE = "Claude Code"
PROGRAM = "claude"
CLIENT = "claude-code"

folder = settings_folder(".claude", "CLAUDE_CONFIG_DIR")
