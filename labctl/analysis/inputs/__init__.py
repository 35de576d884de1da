"""Reads the input of explain, simulate, compare and capacity: a user's files, or a snapshot of a cluster."""
