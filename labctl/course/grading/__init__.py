"""Marks a class's hand-ins."""
