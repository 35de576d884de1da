"""A cluster from files: the objects that it stores, and those that are applied to it."""
