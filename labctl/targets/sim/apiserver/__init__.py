"""The simulated API server, which keeps whole objects for its clients and feeds the engine as an informer."""
