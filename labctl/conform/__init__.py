"""Conformance testing: gives random clusters to both the simulator and the real scheduler, and compares the answers."""
