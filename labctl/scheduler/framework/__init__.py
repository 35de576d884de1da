"""The scheduling framework: the extension points, and the values that plugins return at each."""
