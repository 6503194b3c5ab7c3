"""What leaving out a pass, or adding one's own, does to the kernels of a corpus."""

from harness.experiment.outcome import Effect, Outcome, try_edits
from harness.experiment.runner import run_experiment

__all__ = ["Effect", "Outcome", "run_experiment", "try_edits"]
