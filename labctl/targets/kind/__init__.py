"""The targets for kind clusters, whose nodes are containers: the user's clusters, and the one that labctl creates."""
