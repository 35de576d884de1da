"""Views of planned and finished changes to a control plane."""
