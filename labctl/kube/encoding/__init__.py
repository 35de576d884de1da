"""Reads and writes YAML, JSON and scalar values in the way that Kubernetes' Go libraries do."""
