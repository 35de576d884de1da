"""Terminal, JSON, JUnit and Markdown views of a result."""
