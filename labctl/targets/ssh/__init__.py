"""kubeadm control-plane hosts, reached over SSH."""
