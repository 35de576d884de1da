"""The objects of Dynamic Resource Allocation (resource.k8s.io/v1), their validation and their CEL selectors."""
