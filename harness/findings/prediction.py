"""Holds a wrong kernel of oneDNN's to one of ours that reproduces its fault.

Nobody can repair a log or a binary. But if it computes the same wrong values as our kernel, on every set of
inputs, then it has the faults of our kernel and no other that changes a result.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Final

import numpy as np

from gpujit.compile import legal_tilings
from gpujit.errors import BadConfig, Declined, Unimplemented
from gpujit.sim import BaseSimulation, Fault, Kind
from harness.compare.structure import Structure, compare_structure
from harness.execute import Verdict, Witness
from harness.execute.thresholds import Thresholds
from harness.execute.values import compare_tensor
from harness.reference.patterns import Inputs
from harness.reference.tensors import Array
from harness.status import Status
from harness.trials.makers import our_trial
from harness.trials.trial import CODE_GENERATOR, Trial
from harness.trials.variant import Variant

_GUESSED_TILINGS: Final = 4
_STOP_A_RUN: Final = (Kind.MISALIGNED, Kind.SLM_RACE)  # although the rest of it could be checked
_LEAVE_UNDEFINED: Final = (Kind.UNWRITTEN, Kind.UNINITIALIZED)


def twins_of(trial: Trial) -> Iterator[Trial]:
    """Our kernels for the same case. A release build keeps its tiling to itself, so a few are tried."""
    bench, variant = trial.bench, trial.variant
    if trial.log and trial.log.tiling:
        yield our_trial(bench, replace(variant, gpu=trial.log.device, cfg=trial.log.cfg))
        return
    first = our_trial(bench, variant)
    yield first
    for cfg in islice(_other_tilings(first.variant), _GUESSED_TILINGS - 1):
        yield our_trial(bench, replace(variant, cfg=cfg))


def _other_tilings(variant: Variant) -> Iterator[str]:
    if cuts := variant.settings.get("cuts"):  # oneDNN runs out of registers no later than we do
        yield from (f"cuts={more}" for more in count(int(cuts) + 1))
    with suppress(BadConfig, Declined, Unimplemented):
        yield from (cfg for cfg in legal_tilings(variant.problem, variant.gpu) if cfg != variant.cfg)


def predicts(twin: Trial, trial: Trial) -> bool:
    if twin.final.status is not Status.FAILED:
        return False
    if trial.witness is None:
        return True  # oneDNN stopped at a check of its own, so there are no values that could differ
    if twin.witness is None or twin.final.kind != trial.final.kind:
        return False
    if CODE_GENERATOR not in trial.names and _has_same_ir(twin, trial):
        return True
    if trial.final.kind == Kind.UNINITIALIZED and trial.log and not _has_same_ir(twin, trial):
        return False  # undefined values would hide whatever else the other IR does
    if trial.final.kind in _STOP_A_RUN and is_right_but_for_its_fault(trial):
        return True  # a race can spoil the values of one order of threads, and not of another
    return _gives_same_outputs(twin, trial)


def is_right_but_for_its_fault(trial: Trial) -> bool:
    """Whether the kernel passes once the one check that it failed is off."""
    if trial.witness is None or trial.final.mismatch:
        return False
    verdict = trial.bench.judge(trial.variant.problem).verdict(_Excused(trial.witness, trial.final))
    return verdict.status in (Status.PASSED, Status.MISTRUSTED)


def _has_same_ir(twin: Trial, trial: Trial) -> bool:
    if twin.kernel is None or trial.log is None:
        return False
    return compare_structure(twin.kernel, trial.log)[0] is Structure.IDENTICAL


def _gives_same_outputs(twin: Trial, trial: Trial) -> bool:
    problem = trial.variant.problem
    judge = trial.bench.judge(problem)
    witnesses = [_carrying_on(each) for each in (twin, trial)]
    has_other_garbage = CODE_GENERATOR in trial.names and trial.final.kind in _LEAVE_UNDEFINED
    if not all(map(judge.fits, witnesses)):
        return False
    for round_ in judge.expectation.plan.rounds():
        try:
            (foreseen, predicted), (fault, got) = (judge.outputs(witness, round_) for witness in witnesses)
        except (Fault, Unimplemented):
            return False
        if not (predicted and got) or _symptom(foreseen) != _symptom(fault):
            return False
        for name, values in got.items():
            thresholds = Thresholds.of(problem, problem.outputs[name])
            model = predicted[name].astype(np.float64 if values.itemsize > 2 else np.float32)
            unlike, _ = compare_tensor(model, values, thresholds)
            if unlike is not None and has_other_garbage:
                expected = judge.expectation.outputs(round_)[name]
                unlike &= ~_may_be_undefined(expected, predicted[name], thresholds)
            if unlike is not None and unlike.any():
                return False
    return True


def _may_be_undefined(expected: Array, predicted: Array, thresholds: Thresholds) -> Array:
    """Undefined data is whatever lay there, which differs in machine code. It is wrong, or by luck zero."""
    wrong, _ = compare_tensor(expected, predicted, thresholds)
    is_zero: Array = predicted == 0
    return is_zero if wrong is None else wrong | is_zero


def _symptom(fault: Fault | None) -> object:
    """Past the batch and the channels, the witnesses number a tensor's dimensions differently."""
    if fault is None:
        return None
    if fault.kind is Kind.UNWRITTEN:
        return fault.cause  # with the count of elements
    return (fault.kind, (fault.site.coordinate or ())[:2]) if fault.kind is Kind.PADDING else fault.kind


def _carrying_on(trial: Trial) -> Witness:
    assert trial.witness is not None, "checked by the caller"
    return _Excused(trial.witness, trial.final) if trial.final.kind in _STOP_A_RUN else trial.witness


@dataclass(frozen=True, slots=True)
class _Excused:
    """A witness whose runs leave out the check that gave `verdict`."""

    witness: Witness
    verdict: Verdict

    @property
    def buffer_bytes(self) -> int:
        return self.witness.buffer_bytes

    def buffer_name(self, tensor: str) -> str:
        return self.witness.buffer_name(tensor)

    def simulation(self, inputs: Inputs) -> BaseSimulation:
        simulation, site = self.witness.simulation(inputs), self.verdict.site
        if site is not None:  # it is a fault that the simulator found
            kind = Kind(self.verdict.kind)
            # Undefined data is harmless only where it reaches nothing but padding.
            simulation.waive(Kind.PADDING if kind is Kind.UNINITIALIZED else kind, site.buffer)
        return simulation
