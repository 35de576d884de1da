"""Planning the edits to a manifest and a config file. Nothing here writes to a host."""
