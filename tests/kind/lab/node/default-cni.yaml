# kind applies this file as the pod network. These stand-ins do nothing, but ask for what kindnet and CoreDNS ask for.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kindnet, namespace: kube-system}
spec:
  selector: {matchLabels: {app: kindnet}}
  template:
    metadata: {labels: {app: kindnet}}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      containers:
        - name: kindnet-cni
          image: registry.k8s.io/pause:3.10
          resources: {requests: {cpu: 100m, memory: 50Mi}, limits: {cpu: 100m, memory: 50Mi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system}
spec:
  replicas: 2
  selector: {matchLabels: {k8s-app: kube-dns}}
  template:
    metadata: {labels: {k8s-app: kube-dns}}
    spec:
      priorityClassName: system-cluster-critical
      tolerations: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]
      containers:
        - name: coredns
          image: registry.k8s.io/pause:3.10
          resources: {requests: {cpu: 100m, memory: 70Mi}}
