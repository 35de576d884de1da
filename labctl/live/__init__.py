"""Runs labctl's Python scheduler against a real API server, as a second scheduler beside the cluster's own."""
