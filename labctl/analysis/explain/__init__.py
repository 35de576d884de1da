"""`labctl explain`: why nodes reject a pod, which changes would let it schedule, and which settings have no effect."""
