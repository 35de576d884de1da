"""The scheduler's copy of the cluster: nodes as columns, and running totals over their pods."""
