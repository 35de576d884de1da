# The targets that `--on` can name. `sim` and `local` are built in. See docs/cluster/your-cluster.md.
default: sim

# clusters:
#   homelab:
#     controlPlane: [learner@cp]   # every control plane: host, user@host, user@host:port, or an ssh_config alias
#     sshConfig: ./ssh_config      # optional; your own by default
#     kubeconfig: ./admin.conf     # optional; by default admin.conf is read over SSH, and the API is tunnelled
