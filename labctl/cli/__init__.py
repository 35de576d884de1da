"""Arguments and exit codes, in one module for each command."""
