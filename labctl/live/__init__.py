"""The scheduler model at work on a real API, beside the cluster's own scheduler."""
