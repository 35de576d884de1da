"""The simulated kube-scheduler process: its leader election, start-up, log, metrics and Events."""
