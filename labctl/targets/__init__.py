"""The places an exercise runs: sim, local, and kubeadm hosts over SSH."""
