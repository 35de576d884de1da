"""Time lines: one change is given to a real control plane and to the engine, and the states at rest are compared."""
