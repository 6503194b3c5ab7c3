"""A convolution's plan: its loops, and how its operands reach the registers and are multiplied."""
