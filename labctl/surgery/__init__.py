"""Changes to a cluster that can always be undone."""
