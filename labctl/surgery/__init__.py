"""Changing a cluster's control plane, nodes and objects so that every change can be undone."""
