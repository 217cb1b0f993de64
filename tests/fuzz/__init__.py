"""A seeded mutation fuzzer for the decoders that this project wrote. Run `python -m tests.fuzz`."""
