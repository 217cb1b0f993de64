"""The local doors: MCP on a Unix socket and over HTTP, REST, and the command line's calls."""
