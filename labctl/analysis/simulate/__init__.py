"""The `simulate` command: the outcome of a change to a cluster, and whether it passes `--check`."""
