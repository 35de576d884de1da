"""`conform --changes`: make one change on a real control plane and in the simulator, and compare the outcomes."""
