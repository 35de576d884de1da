"""Benchmarks of labctl, some of them compared with the real scheduler. Run `python -m benchmarks --help`."""
