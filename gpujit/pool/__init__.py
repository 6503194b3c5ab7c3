"""Forward pooling: which problems oneDNN takes, how it tiles them, and their kernels."""
