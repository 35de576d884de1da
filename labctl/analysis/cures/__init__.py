"""Finds the edits to workloads and budgets that make a failed change pass."""
