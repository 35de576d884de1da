"""The output of explain, simulate, compare, capacity, conform and doctor."""
