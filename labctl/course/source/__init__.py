"""The reading steps: answers from the scheduler's Go source."""
