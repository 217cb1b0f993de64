"""Real nodes, clients, networks and hosts for the tests and the benchmarks."""
