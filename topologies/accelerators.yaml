description: Two nodes with different GPUs, which they offer both as an extended resource and as devices to claim
nodes:
  - name: gpu-a
    cpu: 8
    memory: 32Gi
    resources: {example.com/gpu: "2"}
    devices: [{driver: gpu.example.com, count: 2, attributes: {model: a100}}]
  - name: gpu-b
    cpu: 8
    memory: 32Gi
    resources: {example.com/gpu: "3"}
    devices: [{driver: gpu.example.com, count: 3, attributes: {model: t4}}]
