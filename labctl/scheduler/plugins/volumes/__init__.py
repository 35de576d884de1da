"""Code that the volume plugins share."""
