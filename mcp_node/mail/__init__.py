"""Mail between agents: mailboxes, truthful status, and the tools on them."""
