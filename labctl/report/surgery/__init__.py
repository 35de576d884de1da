"""Terminal and JSON output for planned and finished changes to a control plane."""
