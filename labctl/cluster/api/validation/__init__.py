"""What the API server refuses when an object is created or updated."""
