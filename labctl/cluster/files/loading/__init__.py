"""The steps of reading files: `collect` sorts their objects, and `admit` puts the new ones into the cluster."""
