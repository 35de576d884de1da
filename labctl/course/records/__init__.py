"""Run records: what a run of an exercise observed, how that is stored, and the checks that are made on it."""
