"""The simulator's counterpart of the API server: the store, resource quotas and the index of owners."""
