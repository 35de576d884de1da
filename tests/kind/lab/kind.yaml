# The settings that the lab's node image needs.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
networking: {kubeProxyMode: none}
kubeadmConfigPatches:
- |
  kind: InitConfiguration
  skipPhases: [preflight, addon/kube-proxy, addon/coredns]
  patches: {directory: /kind/patches}
- |
  kind: ClusterConfiguration
  etcd: {local: {imageTag: lab}}
- |
  kind: KubeletConfiguration
  featureGates: {KubeletInUserNamespace: true}   # tolerate refused oom_score_adj and rlimit writes
