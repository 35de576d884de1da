"""Views of many clusters, or many learners, at once."""
