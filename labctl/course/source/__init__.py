"""Supports the exercise steps in which the learner reads the scheduler's Go source."""
