"""Kubernetes scheduler lab exercises, and a simulator that predicts them."""

__version__ = "0.1.0"
