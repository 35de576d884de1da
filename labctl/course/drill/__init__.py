"""Short puzzles from a seeded generator, marked by the model."""
