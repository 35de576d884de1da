"""The scheduler's cache: node data as NumPy arrays, with running totals over the pods on the nodes."""
