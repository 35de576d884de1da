"""The simulated kube-scheduler: its queue, scheduling cycle and plugins. This package does no I/O."""
