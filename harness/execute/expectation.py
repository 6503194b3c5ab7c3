"""A problem's inputs and expected outputs, computed once for all the witnesses that run it."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Final, TypeVar

from gpujit.problem import Problem
from harness.execute.memory import memory_needed
from harness.reference import FIRST_ROUND, InputPlan, Reference, Round, Tensors
from harness.reference.patterns import Inputs, Pattern, Values
from harness.reference.tensors import Array

_Values = TypeVar("_Values", Array, Values)

# A worker holds its last problem while it is idle too, when the runner counts its memory as free.
_KEPT_SHARE: Final = 0.25


class Expectation:
    """Each part is computed when it is first asked for, and is read-only."""

    def __init__(self, problem: Problem, seed: int, reference: Reference) -> None:
        self.problem, self.seed, self.reference = problem, seed, reference
        self._inputs: dict[Round, Inputs] = {}
        self._outputs: dict[Round, Tensors] = {}

    @cached_property
    def plan(self) -> InputPlan:
        return InputPlan(self.problem)

    def inputs(self, round_: Round = FIRST_ROUND) -> Inputs:
        if round_ not in self._inputs:
            self._inputs[round_] = _read_only(self.plan.draw(self.seed, round_))
        return self._inputs[round_]

    def outputs(self, round_: Round = FIRST_ROUND, threads: int = 1) -> Tensors:
        if round_ not in self._outputs:
            reference = replace(self.reference, threads=threads)
            self._outputs[round_] = _read_only(reference.compute(self.problem, self.inputs(round_)))
        return self._outputs[round_]

    def forget(self) -> None:
        self._inputs.clear()
        self._outputs.clear()


_latest: dict[tuple[Problem, int, Reference], Expectation] = {}


def shared_expectation(problem: Problem, seed: int, reference: Reference, budget: int) -> Expectation:
    """The one that the last call gave, if that was for the same problem, seed and library."""
    key = problem, seed, reference
    if key in _latest:
        return _latest[key]
    _latest.clear()
    expectation = Expectation(*key)
    if memory_needed(problem) <= budget * _KEPT_SHARE:
        _latest[key] = expectation
    return expectation


def _read_only(tensors: dict[str, _Values]) -> dict[str, _Values]:
    for values in tensors.values():
        if not isinstance(values, Pattern):  # which gives out only copies
            values.flags.writeable = False
    return tensors
