description: A tainted control plane and two small workers
nodes:
  - name: cp
    controlPlane: true
    cpu: 2
    memory: 3072Mi
    taints:
      - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
  - name: w#
    count: 2
    cpu: 1
    memory: 2048Mi
