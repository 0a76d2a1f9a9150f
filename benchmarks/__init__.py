"""Benchmarks that compare the runtime with its peers. Run `python -m benchmarks --help`."""
