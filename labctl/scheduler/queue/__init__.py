"""The scheduling queue, and the cluster events that requeue unschedulable pods."""
