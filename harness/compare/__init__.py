"""The structure verdict."""
