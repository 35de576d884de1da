"""YAML, JSON and text, read and written as Go does."""
