"""What the sim and local targets use instead of real machines: fake nodes, a fake kubelet and kubeadm's files."""
