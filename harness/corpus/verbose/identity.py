"""What is left of a problem after a trip through its verbose line."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from gpujit.problem import BinaryPostOp, PostOp, PreluPostOp, Problem
from harness.corpus.drivers import driver_of
from harness.corpus.tags import without_units


def kernel_identity(problem: Problem) -> Hashable:
    """Equal for a problem and for what its verbose line reads back as.

    It drops the values that a kernel reads at run time, and what is said of dimensions of size 1.
    """
    varying = sum(1 << dim for dim, size in enumerate(problem.dst_shape) if size > 1)

    def plain(op: PostOp) -> PostOp:
        if isinstance(op, BinaryPostOp):
            mask = op.mask & varying
            tag = without_units(op.tag, problem.dst_shape) if mask.bit_count() > 1 else "any"
            return replace(op, mask=mask, tag=tag)
        return PreluPostOp(op.mask & varying) if isinstance(op, PreluPostOp) else op

    attrs = problem.attrs
    valueless: dict[str, Any] = {
        name: replace(given, value=0.0) for name, given in attrs.quantization.items()
    }
    attrs = replace(attrs, post_ops=tuple(map(plain, attrs.post_ops)), **valueless)
    tags = {name: without_units(tensor.tag, tensor.shape) for name, tensor in problem.tensors.items()}
    return replace(driver_of(problem).with_tags(problem, tags), attrs=attrs)
