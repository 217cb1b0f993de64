"""Tasks, leases, plans and conflicts, shared by a team's devices with no hub."""
