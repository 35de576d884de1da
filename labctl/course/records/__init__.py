"""What a run saw, where that is kept, and the checks on it."""
