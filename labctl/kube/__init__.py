"""Types and rules for Kubernetes objects, component flags and config files. Nothing in this package does I/O."""
