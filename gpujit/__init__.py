"""A second implementation of the kernel generator of oneDNN for Intel GPUs, and a simulator."""
