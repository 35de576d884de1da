"""How many more pods fit, how many more nodes are needed, and which nodes cannot be lost. The engine answers each."""
