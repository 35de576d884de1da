"""What a question is asked about: a user's files, or a snapshot of a target."""
