"""What this device's owner lets other devices do here: read conversations, and run agents."""

from mcp_node.grants.ledger import GRANTS_FILE, Folder, Grants

__all__ = ["GRANTS_FILE", "Folder", "Grants"]
