"""The terminal, notebook and JUnit output of exercises and their runs."""
