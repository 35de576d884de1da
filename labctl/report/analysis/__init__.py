"""Views of the model's answers, and of `doctor`'s findings."""
