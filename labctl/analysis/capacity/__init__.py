"""`labctl capacity`: how many more pods fit, how many more nodes are needed, and which nodes the cluster can lose."""
