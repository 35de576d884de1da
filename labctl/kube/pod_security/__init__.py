"""Pod Security admission, which refuses pods that break the standard that their namespace enforces."""
