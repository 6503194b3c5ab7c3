"""Tables and files that present a run."""
