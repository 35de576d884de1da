"""What an exercise can do: `Lab` and its parts."""
