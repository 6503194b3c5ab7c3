"""Bundled batch files and recorded references."""
