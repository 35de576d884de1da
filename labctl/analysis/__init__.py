"""Questions put to the model: about users' files, or about a snapshot of a target."""
