"""The convolution generator: problem, configuration, tiler, plan and IR builder."""
