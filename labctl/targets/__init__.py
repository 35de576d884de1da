"""The places an exercise runs: sim, local, kind, and kubeadm hosts over SSH."""
