"""Works on the control-plane hosts of a real kubeadm cluster, through any transport: SSH, or a container's `exec`."""
