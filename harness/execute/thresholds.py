"""benchdnn's rules for when two values agree, and for when an output is too empty to trust."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Final

import numpy as np

from gpujit.ir.dtypes import float_limits
from gpujit.ir.types import F16, F32, U8, Type
from gpujit.problem import BinaryPostOp, EltwisePostOp, PoolProblem, Problem
from harness.reference.tensors import Array, round_to

_NEAR_ZERO: Final = 1e-5  # up to here an error is measured absolutely
_F32_EPSILON: Final = 2.0**-23
_NEAR_TIE: Final = 9e-6
_ELTWISE_ABSOLUTE: Final = 2e-5
_ELTWISE_RELATIVE: Final = 8e-6


@dataclass(frozen=True, slots=True)
class Thresholds:
    type: Type
    general: float = 0.0  # relative, or absolute near zero
    absolute: float = 0.0
    relative: float = 0.0
    has_eltwise: bool = False

    @classmethod
    def of(cls, problem: Problem, kind: Type) -> Thresholds:
        attrs = problem.attrs
        epsilon = 0.0 if kind.is_int else float(float_limits(kind).eps)
        is_inexact_pooling = isinstance(problem, PoolProblem) and (
            problem.alg != "max" or attrs.acc_mode not in ("strict", "f32")
        )
        has_eltwise = any(isinstance(op, EltwisePostOp) for op in attrs.post_ops)
        absolute, relative = [0.0], [0.0]
        if has_eltwise:
            absolute += epsilon, _ELTWISE_ABSOLUTE
            relative += epsilon, _ELTWISE_RELATIVE
        if attrs.dst_scales:
            relative += epsilon, 1e-5
        if any(
            isinstance(op, BinaryPostOp) and op.alg in ("add", "sub", "mul", "div") for op in attrs.post_ops
        ):
            absolute.append({F32: 4e-6, F16: 5e-3}.get(kind, 0))
            relative.append(1e-5 if kind is F32 else 0)
        return cls(kind, 10 * epsilon if is_inexact_pooling else 0, max(absolute), max(relative), has_eltwise)

    def accept(self, unrounded: Array, got: Array) -> Array:
        """Which elements of `got` are close enough to the reference's."""
        with np.errstate(all="ignore"):
            # benchdnn's reference is f32 for every type, and so are oneDNN's post-ops.
            unrounded = unrounded.astype(np.float32, copy=False)
            expected = round_to(unrounded, self.type)
            good: Array = expected == got
            if good.all():
                return good
            size, error = np.abs(expected), np.abs(expected - got)
            finite = np.isfinite(expected)
            good |= finite & (error <= np.maximum(self.absolute, size * self.relative))
            good |= finite & (error <= self.general * np.where(size > _NEAR_ZERO, size, 1))
            good |= (size <= _NEAR_ZERO) & (error < _F32_EPSILON)
            if self.type.is_float and self.type.bits == 8:  # oneDNN defines these as rounded from f16
                good |= round_to(round_to(unrounded, F16), self.type) == got
            if not self.type.is_int:
                return good | (np.isnan(expected) & np.isnan(got))
            # After an eltwise benchdnn lets any integer be off by one. Here it must be near a tie as well.
            window = _ELTWISE_ABSOLUTE + size * _ELTWISE_RELATIVE if self.has_eltwise else _NEAR_TIE
            return good | np.isnan(unrounded) | (np.abs(unrounded - got) - 0.5 < window)


def least_nonzero_share(problem: Problem, output: str) -> float:
    axes = problem.axes
    if isinstance(problem, PoolProblem):
        return 0.01
    if output == "bia":
        return 0.8
    if output == "src":
        return 0.3 / math.prod(axis.stride for axis in axes)
    if output == "wei":
        taps, *others = (
            math.prod(getattr(a, field) for a in axes) for field in ("kernel", "input", "output")
        )
        return float(0.3 * min(taps, *others) / taps)
    drops_negatives = any(
        op.alg == "abs" or (op.alg in ("relu", "elu", "clip", "clip_v2") and op.alpha == 0)
        for op in problem.attrs.post_ops
        if isinstance(op, EltwisePostOp)
    )
    is_sparse = drops_negatives or problem.dst_type is U8 or any(axis.output > axis.input for axis in axes)
    # A deconvolution whose stride exceeds its kernel leaves part of dst untouched.
    spread = axes if problem.is_transposed else ()
    reached = math.prod(min(1.0, axis.input * axis.kernel / axis.output) for axis in spread)
    return reached * (0.15 if is_sparse else 0.3)
