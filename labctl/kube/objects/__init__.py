"""The fields of Kubernetes objects that scheduling reads, and what they mean."""
