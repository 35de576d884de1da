"""The extension points, and what plugins answer at each."""
