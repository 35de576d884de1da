"""`labctl drill`: short, randomly generated scheduling puzzles whose answers come from the simulator."""
