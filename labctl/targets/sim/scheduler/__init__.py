"""The simulated kube-scheduler as a process: its election, its start, and what it writes."""
