"""Views of exercises and their runs."""
