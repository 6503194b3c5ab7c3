"""Seeded inputs on which every correct kernel gives the same result, and a wrong one another."""

from __future__ import annotations

import math
from functools import partial
from typing import Final

import numpy as np

from gpujit.problem import Problem
from harness.reference.calibration import calibrate
from harness.reference.draws import FIRST_ROUND, Draw, Round, stream
from harness.reference.operands import Operand, operands_of
from harness.reference.patterns import Pattern, Values, repeat, whole
from harness.reference.sources import SOURCES
from harness.reference.tensors import Array

# A problem within both limits takes well under a tenth of a second to check again.
_SMALL_FLOPS: Final = 10**9
_SMALL_ELEMENTS: Final = 2**21
_AMPLE_OPERAND: Final = 4096  # elements, among which every load meets a top bit by chance
_FAULT_REACH: Final = 1 / 32  # the share of the outputs that a small fault is taken to touch
_MISS_ODDS: Final = 1e-3
_MAX_PLAIN_ROUNDS: Final = 6


def make_inputs(problem: Problem, seed: int = 0) -> dict[str, Array]:
    """Every input of the first round, by the name of the kernel's argument, in its logical shape."""
    return {name: whole(values) for name, values in InputPlan(problem).draw(seed).items()}


class InputPlan:
    """What kind of values a problem gets, whatever the seed."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.calibration, self.operands = calibrate(problem, operands_of(problem))
        self.sources = SOURCES[problem.primitive](problem, self.calibration.spread)

    def draw(self, seed: int, round_: Round = FIRST_ROUND) -> dict[str, Values]:
        """The values are held in some small dtype, and are exact in their tensor's own type."""
        stream_of = partial(stream, seed, round_)
        inputs = {
            name: _draw_operand(operand, _draw_for(round_, name, operand), stream_of(name))
            for name, operand in self.operands.items()
        }
        if self.problem.attrs.stochastic:
            inputs["sround_seed"] = stream_of("sround_seed").integers(2**31, size=1, dtype=np.int32)
        return inputs | self.sources.draw(stream_of, inputs, round_)

    def rounds(self) -> list[Round]:
        """One is enough for a large problem, whose every instruction meets many values."""
        problem = self.problem
        elements = sum(math.prod(tensor.shape) for tensor in problem.tensors.values())
        if problem.flops > _SMALL_FLOPS or elements > _SMALL_ELEMENTS:
            return [FIRST_ROUND]
        in_doubt = [
            name
            for name, operand in self.operands.items()
            if operand.loud and math.prod(operand.shape) < _AMPLE_OPERAND
        ]
        in_doubt += self.sources.in_doubt()
        plain = self._plain_rounds()
        loud = [Round(number, name) for number, name in enumerate(in_doubt, plain)]
        spoilers = [name for name, operand in self.operands.items() if operand.spoiler]
        spoiling = [Round(number, spoiling=name) for number, name in enumerate(spoilers, plain + len(loud))]
        return [*map(Round, range(plain)), *loud, *spoiling]

    def _plain_rounds(self) -> int:
        """Enough that a small fault is unlikely to hide in all the outputs that it touches."""
        problem, sensitivity = self.problem, min(self.calibration.sensitivity, 1 - _MISS_ODDS)
        if not sensitivity:
            return 1
        sensitivity /= self.sources.rivals()
        outputs = math.prod(problem.tensors[next(iter(problem.outputs))].shape)
        needed = math.log(_MISS_ODDS) / math.log(1 - sensitivity) / max(1, outputs * _FAULT_REACH)
        return min(max(round(needed), 1), _MAX_PLAIN_ROUNDS)


def _draw_for(round_: Round, name: str, operand: Operand) -> Draw:
    if name == round_.loud and operand.loud:
        return operand.loud
    if name == round_.spoiling and operand.spoiler:
        return operand.spoiler
    return operand.draw


def _draw_operand(operand: Operand, draw: Draw, rng: np.random.Generator) -> Values:
    count = math.prod(operand.shape)
    cycle = operand.stored(draw.cycle(rng, count))
    if len(operand.shape) > 1:
        return Pattern(operand.shape, cycle)
    return repeat(cycle, count).astype(np.int32 if operand.type.is_int else np.float32)
