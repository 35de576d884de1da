"""The target for a user's own kubeadm cluster, whose control-plane hosts labctl reaches over SSH."""
