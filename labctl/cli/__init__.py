"""Arguments and exit codes. Commands import what they need when called, so that start-up stays quick."""
