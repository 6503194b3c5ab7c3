"""The verdict on a kernel's outputs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Final, Literal

import numpy as np

from gpujit.ir.dtypes import convert_into, float_limits
from gpujit.ir.types import Type
from gpujit.problem import Problem
from harness.execute.mismatch import Mismatch, describe_mismatch
from harness.execute.thresholds import Thresholds, least_nonzero_share
from harness.reference.compute import ARBITER, Reference, load_reference
from harness.reference.tensors import Array, Tensors, output_types, round_to
from harness.status import Status

_CHUNK: Final = 2**16  # elements compared at a time, so that temporaries stay in the cache
_TOO_FEW_TO_JUDGE: Final = 10


@dataclass(frozen=True, slots=True)
class ValueCheck:
    status: Status  # PASSED, FAILED or MISTRUSTED
    reason: str = ""
    mismatches: tuple[Mismatch, ...] = ()
    # Where kernel and library disagree, the one that NumPy finds wrong.
    blame: Literal["", "kernel", "library", "both"] = ""


def check_values(
    problem: Problem,
    inputs: Tensors,
    got: Tensors,
    reference: Reference | None = None,
    expected: Tensors | None = None,
) -> ValueCheck:
    """Compare outputs in their logical shapes. `expected` is `reference.compute`, if already at hand."""
    reference = reference or load_reference()
    expected = expected or reference.compute(problem, inputs)
    found = _compare_all(problem, expected, got)
    if all(wrong is None for wrong, _ in found.values()):
        return _judge_trust(problem, got, found)
    blame: Literal["kernel", "both"] = "kernel"
    if reference is not ARBITER:
        truth = ARBITER.compute(problem, inputs)
        found = _compare_all(problem, truth, got)
        if all(wrong is None for wrong, _ in found.values()):
            verdict = _judge_trust(problem, got, found)
            note = f"{reference.name} disagrees, and {ARBITER.name} finds the kernel right"
            return ValueCheck(
                verdict.status, "; ".join(filter(None, (verdict.reason, note))), blame="library"
            )
        rounded = {name: round_to(expected[name], kind) for name, kind in output_types(problem).items()}
        if any(wrong is not None for wrong, _ in _compare_all(problem, truth, rounded).values()):
            blame = "both"
        expected = truth
    mismatches = tuple(
        describe_mismatch(problem, name, wrong, expected[name], got[name])
        for name, (wrong, _) in found.items()
        if wrong is not None
    )
    return ValueCheck(Status.FAILED, "; ".join(map(str, mismatches)), mismatches, blame)


def _compare_all(problem: Problem, expected: Tensors, got: Tensors) -> dict[str, tuple[Array | None, int]]:
    return {
        name: compare_tensor(expected[name], got[name], Thresholds.of(problem, kind))
        for name, kind in output_types(problem).items()
    }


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


def _judge_trust(problem: Problem, got: Tensors, found: dict[str, tuple[Array | None, int]]) -> ValueCheck:
    for name, (_, nonzero) in found.items():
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
