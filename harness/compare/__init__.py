"""The two verdicts: IR structure and values."""
