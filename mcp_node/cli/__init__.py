"""The `mesh` command. It imports only the standard library, so that it starts at once."""
