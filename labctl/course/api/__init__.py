"""The API that exercises call: `Lab`, and the helpers behind it."""
