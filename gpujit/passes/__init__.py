"""Rewrites of a kernel, one to a file, and the pipelines that order them."""
