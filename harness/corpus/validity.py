"""Problems that oneDNN turns away before any implementation sees them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gpujit.problem import BinaryPostOp, EltwisePostOp, Problem
from harness.corpus.drivers import driver_of
from harness.corpus.tags import layout_faults
from harness.status import Status


class Refusal(NamedTuple):
    status: Status
    reason: str


def find_refusal(problem: Problem) -> Refusal | None:
    """Why this problem cannot be built on any GPU, if there is a reason."""
    driver = driver_of(problem)
    # benchdnn skips before it asks oneDNN whether the arguments are valid.
    if reason := next(driver.unsupported(problem), None):
        return Refusal(Status.SKIPPED, reason)
    if reason := next(driver.invalid(problem), None) or next(_invalid_post_ops(problem), None):
        return Refusal(Status.INVALID_ARGUMENTS, reason)
    if problem.mb == 0:
        return Refusal(Status.SKIPPED, "the tensors are empty, so oneDNN builds no kernel")
    return None


def _invalid_post_ops(problem: Problem) -> Iterator[str]:
    for op in problem.attrs.post_ops:
        if isinstance(op, BinaryPostOp):
            shape = tuple(size if op.mask >> dim & 1 else 1 for dim, size in enumerate(problem.dst_shape))
            yield from layout_faults(f"the operand of {op.alg}", shape, op.tag, op.strides)
        if isinstance(op, EltwisePostOp):
            if op.alg.startswith("clip") and op.beta < op.alpha:
                yield f"the bounds of {op.alg} are in the wrong order"
            if op.alg in ("relu_dst", "elu_dst") and op.alpha < 0:
                yield f"{op.alg} needs an alpha of at least 0"
