"""Typed forms of Kubernetes objects, limited to the fields that affect scheduling."""
