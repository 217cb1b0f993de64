"""opencode."""

from mcp_node.hosts import settings_folder

TITLE = "opencode"
PROGRAM = "opencode"
CLIENT = "opencode"

folder = settings_folder(".config/opencode", "XDG_CONFIG_HOME", "opencode")
