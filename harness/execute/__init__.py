"""The results verdict: runs a witness on a problem's inputs, and holds its outputs to the reference."""

from harness.execute.judge import Judge, Witness
from harness.execute.kernels import KernelWitness, ResultCheck, check_results
from harness.execute.memory import memory_budget, memory_needed
from harness.execute.primitive import check_primitive
from harness.execute.verdict import Verdict

__all__ = [
    "Judge",
    "KernelWitness",
    "ResultCheck",
    "Verdict",
    "Witness",
    "check_primitive",
    "check_results",
    "memory_budget",
    "memory_needed",
]
