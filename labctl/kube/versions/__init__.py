"""The differences between Kubernetes releases."""
