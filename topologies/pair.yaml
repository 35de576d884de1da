description: A tainted control plane and one worker
nodes:
  - name: cp
    controlPlane: true
    cpu: 2
    memory: 3072Mi
    taints:
      - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
  - name: w#
    cpu: 2
    memory: 2048Mi
