"""What Kubernetes' objects, flags and config files mean. No I/O."""
