"""The reports of `labctl simulate`."""
