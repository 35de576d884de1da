"""The tasks of `labctl learn --by-hand`: what the learner is asked to do, the hints, and the check of their work."""
