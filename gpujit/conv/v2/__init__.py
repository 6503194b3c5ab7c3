"""The v2 generator, whose kernels take the shape at run time."""
