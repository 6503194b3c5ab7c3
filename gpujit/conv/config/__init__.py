"""A convolution's configuration: what follows from the problem, then the tiling, then the plan."""
