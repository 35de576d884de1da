"""The `local` target: real etcd, kube-apiserver, kube-controller-manager and kube-scheduler on loopback."""
