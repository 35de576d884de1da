"""How fast labctl is, beside the real scheduler. Run `python -m benchmarks --help`."""
