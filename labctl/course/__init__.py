"""The exercise API, the runner, run records and their verification."""
