description: Any number of equal nodes over three zones, such as fleet:500
nodes:
  - name: node-####
    count: 30
    cpu: 4
    memory: 16Gi
    zones: [zone-a, zone-b, zone-c]
    labels:
      topology.kubernetes.io/region: region-1
