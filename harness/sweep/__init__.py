"""Running many cases: planning them, checking one, workers, and the run folder."""
