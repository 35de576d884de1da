"""Running, tearing down and verifying exercises."""
