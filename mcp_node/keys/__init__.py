"""Operations on keys and membership. None is an MCP tool: only the command line reaches them."""
