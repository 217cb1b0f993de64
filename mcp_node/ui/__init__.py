"""The dashboard: a page that calls the node's operations, and the few that only it needs."""
