"""`labctl compare`: schedules the same pods under two configs, and tests whether the results differ by more than
chance.
"""
