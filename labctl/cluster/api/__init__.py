"""What the API server does: it stores objects, and refuses some."""
