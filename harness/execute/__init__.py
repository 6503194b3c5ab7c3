"""The host's side of a launch, and the check of a kernel's results."""

from harness.execute.check import ResultCheck, Verdict, check_results
from harness.execute.memory import memory_needed

__all__ = ["ResultCheck", "Verdict", "check_results", "memory_needed"]
