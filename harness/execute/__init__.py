"""The host's side of a launch, and the check of a kernel's results."""

from harness.execute.memory import memory_needed
from harness.execute.verdict import ResultCheck, Verdict, check_results

__all__ = ["ResultCheck", "Verdict", "check_results", "memory_needed"]
