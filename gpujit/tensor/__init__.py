"""Tensors as builders see them: tags, views with masks, and their division among threads."""
