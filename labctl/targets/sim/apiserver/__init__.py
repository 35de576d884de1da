"""The `sim` target's API server. It stores whole objects for its clients, and passes changes on to the simulator."""
