"""The scheduling queue, and the events that move pods in it."""
