"""Pairing a stock log with our build of its kernel, to learn what oneDNN's printer omits."""
