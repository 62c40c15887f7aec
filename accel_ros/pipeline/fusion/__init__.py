"""Groups a graph's steps into kernels, and turns the groups into a plan."""
