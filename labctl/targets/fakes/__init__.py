"""What sim and local put in place of real machines: made-up nodes, a kubelet's work and kubeadm's files."""
