"""Reads kubeconfig files into memory.

The kubernetes client's own loader is not used, because it writes keys to /tmp and can rewrite the user's file.
"""
