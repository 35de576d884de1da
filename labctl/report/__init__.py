"""Presents results: in the terminal, and as JSON, JUnit XML, HTML and Markdown."""
