"""Holds a wrong kernel of oneDNN's to one of ours that reproduces its fault.

Nobody can repair a log or a binary. But if it computes the same wrong values as our kernel, on every set of
inputs, then it has the faults of our kernel and no other that changes a result.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice
from typing import Final

import numpy as np

from gpujit.compile import legal_tilings
from gpujit.errors import BadConfig, Declined, Unimplemented
from gpujit.sim import BaseSimulation, Fault, Kind
from harness.compare.structure import Structure, compare_structure
from harness.execute import Judge, Verdict, Witness
from harness.execute.thresholds import Thresholds
from harness.execute.values import compare_tensor, with_likeliest_noise
from harness.reference.patterns import Inputs
from harness.reference.tensors import Array, Tensors
from harness.status import Status
from harness.trials.makers import our_trial
from harness.trials.trial import CODE_GENERATOR, Trial
from harness.trials.variant import Variant

_GUESSED_TILINGS: Final = 24
_STOP_A_RUN: Final = (Kind.MISALIGNED, Kind.SLM_RACE)  # although the rest of it could be checked
_LEAVE_UNDEFINED: Final = (Kind.UNWRITTEN, Kind.UNINITIALIZED)


def twins_of(trial: Trial) -> Iterator[Trial]:
    """Our kernels for the same case, with the same checks on."""
    for twin in _our_kernels(trial):
        if isinstance(trial.witness, _Excused) and twin.witness:
            twin = twin.run_by(replace(trial.witness, witness=twin.witness))
        yield twin


def _our_kernels(trial: Trial) -> Iterator[Trial]:
    """A release build keeps its tiling to itself, so ours are offered, the likeliest first."""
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
    if trial.final.kind in _STOP_A_RUN and excused(trial).is_right:
        return True  # a race can spoil the values of one order of threads, and not of another
    return _gives_same_outputs(twin, trial)


def excused(trial: Trial) -> Trial:
    """With the one check that it failed turned off."""
    return trial.run_by(_Excused(trial.witness, trial.final)) if trial.witness else trial


def _has_same_ir(twin: Trial, trial: Trial) -> bool:
    if twin.kernel is None or trial.log is None:
        return False
    return compare_structure(twin.kernel, trial.log)[0] is Structure.IDENTICAL


def _gives_same_outputs(twin: Trial, trial: Trial) -> bool:
    problem = trial.variant.problem
    judge = trial.bench.judge(problem)
    witnesses = [_carrying_on(each) for each in (twin, trial)]
    has_other_garbage = CODE_GENERATOR in trial.names and trial.final.kind in _LEAVE_UNDEFINED
    draws_noise = CODE_GENERATOR in trial.names and problem.attrs.stochastic
    if not all(map(judge.fits, witnesses)):
        return False
    for round_ in judge.expectation.plan.rounds():
        try:
            (foreseen, predicted), (fault, got) = (judge.outputs(witness, round_) for witness in witnesses)
        except (Fault, Unimplemented):
            return False
        if not (predicted and got) or _symptom(foreseen) != _symptom(fault):
            return False
        models = predicted
        if draws_noise:
            rounding = partial(_outputs_on, judge, witnesses[0])
            models = with_likeliest_noise(problem, rounding, judge.expectation.inputs(round_), got["dst"])
        for name, values in got.items():
            thresholds = Thresholds.of(problem, problem.outputs[name])
            unlike, _ = compare_tensor(_as_expected(models[name]), values, thresholds)
            if unlike is None:
                continue
            expected = judge.expectation.outputs(round_)[name]
            is_foreseen = _wrong(expected, predicted[name], thresholds)
            unlike &= is_foreseen | _wrong(expected, values, thresholds)  # two right values differ at a tie
            if has_other_garbage:  # whatever lay there, which differs in machine code: wrong, or by luck zero
                unlike &= ~is_foreseen & (predicted[name] != 0)
            if unlike.any():
                return False
    return True


def _as_expected(values: Array) -> Array:
    return values.astype(np.float64 if values.itemsize > 2 else np.float32)


def _outputs_on(judge: Judge, witness: Witness, inputs: Inputs) -> Tensors:
    _, outputs = judge.outputs_on(witness, inputs)
    return {name: _as_expected(values) for name, values in outputs.items()}


def _wrong(expected: Array, got: Array, thresholds: Thresholds) -> Array:
    wrong, _ = compare_tensor(expected, got, thresholds)
    return np.zeros(got.shape, bool) if wrong is None else wrong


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
        if site is not None and self.verdict.kind in set(Kind):  # wrong values have a site too
            kind = Kind(self.verdict.kind)
            # Undefined data is harmless only where it reaches nothing but padding.
            simulation.waive(Kind.PADDING if kind is Kind.UNINITIALIZED else kind, site.buffer)
        return simulation
