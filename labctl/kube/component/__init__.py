"""Describes control-plane components: their static pods, their flags and how they start."""
