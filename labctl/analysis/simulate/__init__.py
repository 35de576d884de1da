"""What a change leads to, and whether it passes the check."""
