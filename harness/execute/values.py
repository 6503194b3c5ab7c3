"""The verdict on a kernel's outputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Final, Literal, NamedTuple

import numpy as np

from gpujit.ir.dtypes import convert_into, float_limits
from gpujit.ir.types import S32, Type
from gpujit.problem import Problem
from harness.execute.mismatch import Mismatch, describe_mismatch
from harness.execute.thresholds import Thresholds, least_nonzero_share
from harness.reference.compute import ARBITER, Reference, load_reference
from harness.reference.patterns import Inputs
from harness.reference.sampled import outputs_at
from harness.reference.tensors import Array, Tensors, output_types, round_to
from harness.status import Status

_CHUNK: Final = 2**17  # elements compared at a time, so that temporaries stay in the cache
_TOO_FEW_TO_JUDGE: Final = 10
_LARGE_OUTPUT: Final = 2**21
_SECOND_OPINIONS: Final = 1024


class _Comparison(NamedTuple):
    wrong: dict[str, Array]  # a mask, for each output that has wrong elements
    nonzero: dict[str, int]


@dataclass(frozen=True, slots=True)
class ValueCheck:
    status: Status  # PASSED, FAILED or MISTRUSTED
    reason: str = ""
    mismatches: tuple[Mismatch, ...] = ()
    # Where kernel and library disagree, the one that NumPy finds wrong.
    blame: Literal["", "kernel", "library", "both"] = ""


def check_values(
    problem: Problem,
    inputs: Inputs,
    got: Tensors,
    reference: Reference | None = None,
    expected: Tensors | None = None,
    any_noise: bool = False,
) -> ValueCheck:
    """Compare outputs in their logical shapes. `expected` is `reference.compute`, if already at hand.

    `any_noise` is for stochastic rounding in machine code, whose noise we cannot know.
    """

    def expected_by(source: Reference) -> Tensors:
        if any_noise:
            return with_likeliest_noise(problem, partial(source.compute, problem), inputs, got["dst"])
        return source.compute(problem, inputs)

    reference = reference or load_reference()
    if expected is None:
        expected = expected_by(reference)
    found = _compare_all(problem, expected, got)
    if not found.wrong:
        return judge_trust(problem, got, found.nonzero)
    blame: Literal["kernel", "both"] = "kernel"
    if reference is not ARBITER and (any_noise or not _is_confirmed(problem, inputs, got, expected, found)):
        truth = expected_by(ARBITER)
        found = _compare_all(problem, truth, got)
        if not found.wrong:
            verdict = judge_trust(problem, got, found.nonzero)
            note = f"{reference.name} disagrees, and {ARBITER.name} finds the kernel right"
            reason = "; ".join(filter(None, (verdict.reason, note)))
            return ValueCheck(verdict.status, reason, blame="library")
        rounded = {name: round_to(expected[name], kind) for name, kind in output_types(problem).items()}
        if _compare_all(problem, truth, rounded).wrong:
            blame = "both"
        expected = truth
    mismatches = tuple(
        describe_mismatch(problem, name, wrong, expected[name], got[name])
        for name, wrong in found.wrong.items()
    )
    return ValueCheck(Status.FAILED, "; ".join(map(str, mismatches)), mismatches, blame)


def with_likeliest_noise(
    problem: Problem, compute: Callable[[Any], Tensors], inputs: Inputs, got: Array
) -> Tensors:
    """Each element rounded down or up, whichever the kernel did."""
    down, up = (compute({**inputs, "sround_seed": np.array([noise])})["dst"] for noise in (0, S32.max))
    return {"dst": np.where(round_to(up, problem.dst_type) == _as_floats(got), up, down)}


def _compare_all(problem: Problem, expected: Tensors, got: Tensors) -> _Comparison:
    found = _Comparison({}, {})
    for name, kind in output_types(problem).items():
        wrong, found.nonzero[name] = compare_tensor(expected[name], got[name], Thresholds.of(problem, kind))
        if wrong is not None:
            found.wrong[name] = wrong
    return found


def _is_confirmed(
    problem: Problem, inputs: Inputs, got: Tensors, expected: Tensors, found: _Comparison
) -> bool:
    """Whether NumPy sides with the library at places all over a large output, which in f64 might not fit."""
    name, wrong = next(iter(found.wrong.items()))
    if problem.direction.is_backward_weights or wrong.size < _LARGE_OUTPUT:
        return False
    flags = wrong.ravel()
    starts = range(0, flags.size, flags.size // _SECOND_OPINIONS)
    places = [start + int(flags[start : start + starts.step].argmax()) for start in starts]
    at = np.unravel_index([place for place in places if flags[place]], wrong.shape)
    truth = outputs_at(problem, inputs, np.stack(at, axis=1))
    thresholds = Thresholds.of(problem, problem.outputs[name])
    library_is_right = thresholds.accept(truth, round_to(expected[name][at], thresholds.type))
    return bool((library_is_right & ~thresholds.accept(truth, _as_floats(got[name][at]))).all())


def compare_tensor(expected: Array, got: Array, thresholds: Thresholds) -> tuple[Array | None, int]:
    """A mask of the wrong elements, or None if there are none, and how many of `got` are not zero."""
    if expected.shape != got.shape:
        raise ValueError(f"expected the shape {expected.shape}, got {got.shape}")
    order = np.argsort([-stride for stride in expected.strides], kind="stable")
    wanted, actual = expected.transpose(order), got.transpose(order)
    wrong, nonzero, offset = None, 0, 0
    for wanted_part, actual_part in np.nditer(
        (wanted, actual), ("external_loop", "buffered", "zerosize_ok"), order="C", buffersize=_CHUNK
    ):
        floats = _as_floats(actual_part)
        nonzero += int(np.count_nonzero(floats != 0))
        suspects = np.flatnonzero(_nearest(wanted_part, thresholds.type) != floats)
        if len(suspects):
            rejected = suspects[~thresholds.accept(wanted_part[suspects], floats[suspects])]
            if len(rejected):
                wrong = np.zeros(wanted.size, bool) if wrong is None else wrong
                wrong[offset + rejected] = True
        offset += len(floats)
    return (None if wrong is None else wrong.reshape(wanted.shape).transpose(np.argsort(order))), nonzero


def _as_floats(values: Array) -> Array:
    if values.dtype.kind == "f" and values.itemsize > 2:
        return values
    convert_into(floats := np.empty(values.shape, np.float32), values)
    return floats


def _nearest(values: Array, kind: Type) -> Array:
    """A quick rounding. Where it gives a value of the type at all, that is the one `round_to` gives."""
    if kind.is_int:
        return round_to(values, kind)
    if kind.size >= 4 or values.dtype != np.float32:
        return values
    with np.errstate(over="ignore", invalid="ignore"):  # Veltkamp's splitting
        scaled = values * np.float32(2 ** (23 - float_limits(kind).nmant) + 1)
        return scaled - (scaled - values)


def judge_trust(problem: Problem, got: Tensors, nonzero_counts: Mapping[str, int]) -> ValueCheck:
    """Of outputs that match the reference."""
    for name, nonzero in nonzero_counts.items():
        total, least = got[name].size, least_nonzero_share(problem, name)
        if total >= _TOO_FEW_TO_JUDGE and nonzero < least * total:
            share = math.floor(100 * nonzero / total)
            return ValueCheck(
                Status.MISTRUSTED, f"only {share}% of {name} is not zero, and {least:.0%} should be"
            )
        if total >= _TOO_FEW_TO_JUDGE and _is_constant(got[name]):
            return ValueCheck(Status.MISTRUSTED, f"every element of {name} is {float(got[name].flat[0]):g}")
    return ValueCheck(Status.PASSED)


def _is_constant(values: Array) -> bool:
    bits = values.view(f"u{values.itemsize}")
    # A few elements nearly always settle it.
    return all((part == bits.flat[0]).all() for part in (bits.flat[:_TOO_FEW_TO_JUDGE], bits))
