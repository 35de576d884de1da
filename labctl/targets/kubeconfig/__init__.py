"""Kubeconfig files, read into memory. The kubernetes client's loader writes keys to /tmp, and can rewrite them."""
