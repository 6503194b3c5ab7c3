"""Holds gpujit against oneDNN: corpora, logs, references, sweeps and reports."""
