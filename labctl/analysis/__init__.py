"""The logic of explain, simulate, compare and capacity, which run the simulator on users' files or on a snapshot."""
