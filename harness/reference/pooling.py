"""The values that a pooling reads."""

from __future__ import annotations

import math
from typing import Final

import numpy as np

from gpujit.ir.dtypes import float_limits
from gpujit.ir.types import U8
from gpujit.problem import PoolProblem
from harness.reference.draws import carrier
from harness.reference.patterns import PERIOD, Pattern

# Half of the range in which a type holds every integer, as far as is useful.
_HALF_RANGE: Final = {"f16": 512, "bf16": 128, "s8": 64, "u8": 64, "hf8": 8, "bf8": 4, "f4_e2m1": 2}
_WIDE_HALF_RANGE: Final = 2**13
_AVERAGE_HALF_RANGE: Final = 16  # an average is inexact, and a post-op must not magnify that
_LEAST_HALF_RANGE: Final = 2
_FINEST_STEP: Final = 2**-4


def taps(problem: PoolProblem) -> int:
    return math.prod(min(axis.kernel, axis.input) for axis in problem.axes)


def pooling_source(problem: PoolProblem, spread: float, rng: np.random.Generator, turn: int) -> Pattern:
    """`spread` is the standard deviation that outputs should have. `turn` changes each plane's sign."""
    kind = problem.src_type
    half = min(_HALF_RANGE.get(type_.kind, _WIDE_HALF_RANGE) for type_ in problem.types)
    if problem.alg != "max" and (problem.attrs.post_ops or not kind.is_int):
        half = min(half, _AVERAGE_HALF_RANGE)
    step = 1.0
    if problem.attrs.post_ops:
        finest = 1 if kind.is_int else max(_FINEST_STEP, float(float_limits(kind).smallest_normal))
        half = int(min(half, max(spread / finest, _LEAST_HALF_RANGE)))
        step = min(max(spread / half, finest), 1)
    fractions = rng.random(min(math.prod(problem.src_shape), PERIOD), np.float32)
    if problem.alg == "max":
        # High values are rare, or most windows would hold the highest twice, and show no lost element.
        fractions **= max(1, taps(problem) / 2)
    # Whole planes are negative, mixed or positive: a maximum that starts from 0 shows only in the first.
    bases = np.array([0, half, 256 - 2 * half] if kind is U8 else [-2 * half, -half, 0]) * step
    dtype = carrier([*bases, bases[-1] + (2 * half - 1) * step])
    planes = np.add.outer(np.arange(problem.mb), np.arange(problem.ic)) + 1 + turn
    cycle = np.floor(fractions * (2 * half)) * step
    return Pattern(problem.src_shape, cycle.astype(dtype), bases.astype(dtype)[planes % 3])
