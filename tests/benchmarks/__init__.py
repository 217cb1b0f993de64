"""Benchmarks. `python -m tests.benchmarks` runs them, and docs/performance.md has the figures."""
