"""Finds sizes of sums, and single operands, that a problem's attributes and output type do not hide.

Saturation, a flat stretch of an activation or a large operand of `max` all give the same output for a
right sum and a wrong one. So sums of many sizes are sent through the attributes, each again with one
thing changed a little, and the size is kept at which the most changes reach the rounded output.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Final

import numpy as np

from gpujit.ir.dtypes import float_limits
from gpujit.ir.types import Type
from gpujit.problem import EltwisePostOp, Problem
from harness.reference.arbiter import NumpyOperations
from harness.reference.attributes import apply_attributes
from harness.reference.draws import Draw
from harness.reference.operands import Operand
from harness.reference.tensors import Array, round_to

_SPREADS: Final = 2.0 ** np.arange(-4, 15)
_PROBES: Final = 48
_NUDGE: Final = 1 / 16  # of the spread: about one product in a sum of 256
_GOOD_ENOUGH: Final = 0.85  # of the best score; among those the largest sums keep the data densest
_HEALTHY: Final = 0.6  # of the best score, for a single operand that is better in another way
_ELTWISE_TOLERANCE: Final = 2e-5
_FIXED_CHOICES: Final = np.random.default_rng(0).integers(2**30, size=1024)
# Bell-shaped. The first stands for an element of padding: its sum is zero, and so is what it loads.
_SUMS: Final = np.append(0, np.sinh(np.linspace(-1.5, 1.5, _PROBES - 1)) * 0.9)


@dataclass(frozen=True, slots=True)
class Calibration:
    spread: float  # the standard deviation that sums should have
    sensitivity: float  # the share of outputs that show a small error in their sum
    score: float  # the like, for errors in the operands too
    spoils_padding: bool  # whether a kernel has to restore the zeros of its padding


_PLAIN: Final[dict[Type, Calibration]] = {}  # by the type of the output


def calibrate(problem: Problem, operands: Mapping[str, Operand]) -> tuple[Calibration, dict[str, Operand]]:
    """Also returns the operands, with a value chosen for each single one."""
    if not problem.attrs.post_ops and operands.keys() <= {"bia"}:  # most problems, and all alike
        output = next(iter(problem.outputs.values()))
        if output not in _PLAIN:
            _PLAIN[output] = _probe(problem, {})
        return _PLAIN[output], dict(operands)
    chosen = dict(operands)
    calibration = None
    for name, operand in operands.items():
        if operand.options:
            options = {value: replace(operand, draw=Draw([value])) for value in operand.options}
            trials = {value: _probe(problem, chosen | {name: option}) for value, option in options.items()}
            value = _most_telling(operand, trials)
            chosen[name], calibration = options[value], trials[value]
            spoilers = [option for option, trial in trials.items() if trial.spoils_padding]
            if spoilers and not calibration.spoils_padding:
                chosen[name] = replace(chosen[name], spoiler=Draw(spoilers[:1]))
    return calibration or _probe(problem, chosen), chosen


def _most_telling(operand: Operand, trials: Mapping[float, Calibration]) -> float:
    best = max(trial.score for trial in trials.values())

    def merits(value: float) -> tuple[bool, bool, bool]:
        shows_sign = operand.type.is_int and not 0 <= value < 128
        return trials[value].score >= _HEALTHY * best, trials[value].spoils_padding, shows_sign

    return max(trials, key=merits)


def _probe(problem: Problem, operands: Mapping[str, Operand]) -> Calibration:
    """Arrays are indexed by what was changed (nothing, the sum, each operand), the probe and the spread."""
    changing = [name for name, operand in operands.items() if len(operand.shape) > 1]
    values = np.empty((2 + len(changing), _PROBES, len(_SPREADS)))
    values[:] = np.outer(_SUMS, _SPREADS)
    values[1] += _NUDGE * _SPREADS
    inputs = {}
    for index, (name, operand) in enumerate(operands.items()):
        drawn = _samples(operand, index)
        if name in changing:
            drawn = np.tile(drawn[:, np.newaxis], (len(values), 1, 1))
            changed = drawn[2 + changing.index(name)]
            changed[:] = np.where(changed > 1, changed / 2, changed + 1)
        inputs[name] = operand.stored(drawn)
    with np.errstate(all="ignore"):
        apply_attributes(NumpyOperations(), problem, inputs, values)
        outputs = round_to(values, next(iter(problem.outputs.values())))
        shares = _differs(problem, outputs[0], outputs[1:]).mean(axis=1)
    scores = np.exp(np.log(shares + 1 / _PROBES).mean(axis=0))
    best = np.flatnonzero(scores >= _GOOD_ENOUGH * scores.max())[-1]
    return Calibration(float(_SPREADS[best]), float(shares[0, best]), scores.max(), outputs[0, 0, 0] != 0)


def _samples(operand: Operand, index: int) -> Array:
    choices = np.array(operand.draw.choices, np.float64)
    drawn: Array = choices[_FIXED_CHOICES[index : index + _PROBES] % len(choices)]
    if len(operand.shape) > 1 and operand.shape[1] > 1:
        drawn[0] = 0
    return drawn


def _differs(problem: Problem, outputs: Array, others: Array) -> Array:
    """By more than the comparison will allow."""
    kind, tolerance = next(iter(problem.outputs.values())), 0.0
    if kind.is_float and any(isinstance(op, EltwisePostOp) for op in problem.attrs.post_ops):
        tolerance = max(float(float_limits(kind).eps), _ELTWISE_TOLERANCE)
    differs: Array = np.abs(others - outputs) > tolerance * np.maximum(1, np.abs(outputs))
    return differs
