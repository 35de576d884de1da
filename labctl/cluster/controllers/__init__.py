"""The simulated kube-controller-manager. A controller syncs an object only when it or its pods have changed."""
