description: Three untainted control planes
nodes:
  - {name: cp, controlPlane: true, cpu: 2, memory: 2560Mi}
  - {name: cp2, controlPlane: true, cpu: 2, memory: 2560Mi}
  - {name: cp3, controlPlane: true, cpu: 2, memory: 2560Mi}
