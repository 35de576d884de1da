"""What kube-controller-manager does. Each controller runs only for an object that has changed, or whose pods have."""
