"""Reports that cover many clusters or many learners at once."""
