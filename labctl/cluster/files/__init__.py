"""Builds a cluster from a user's files: a dump of the objects that exist, and manifests to apply to them."""
