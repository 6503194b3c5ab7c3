"""Says whether a smaller case fails as the first did, for the shrinker."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from harness.findings.catalog import load_findings
from harness.findings.model import Finding
from harness.findings.recognise import recognise
from harness.onednn import Library
from harness.status import Status
from harness.sweep.settings import Settings
from harness.triage.defect import Symptom, kind_of
from harness.triage.diagnosis import Diagnosis, Target, bench_of, compared
from harness.triage.shrink import Oracle, Outcome
from harness.trials.makers import library_trial, our_trial
from harness.trials.trial import Bench, Maker, Trial
from harness.trials.variant import Variant


def maker_of(diagnosis: Diagnosis, settings: Settings) -> Maker:
    """Of the kernels that the diagnosis's target is about."""
    if diagnosis.library and diagnosis.target is not Target.OUR_KERNEL:
        return partial(library_trial, bench_of(settings), library=diagnosis.library)
    return partial(our_trial, bench_of(settings))


def oracle_of(diagnosis: Diagnosis, settings: Settings) -> Oracle:
    """For a diagnosis that has a target."""
    if diagnosis.target is Target.DIVERGENCE:
        assert diagnosis.library and diagnosis.difference, "a divergence from a developer build"
        return partial(
            _judge_structure, bench_of(settings), diagnosis.library, diagnosis.difference.pass_name
        )
    defect = diagnosis.ours if diagnosis.target is Target.OUR_KERNEL else diagnosis.theirs
    assert defect is not None, "the target is a wrong kernel"
    return partial(_judge, maker_of(diagnosis, settings), defect.symptom, load_findings(settings.findings))


def _judge(
    maker: Maker, symptom: Symptom, findings: Sequence[Finding], variant: Variant
) -> tuple[Outcome, Variant]:
    # oneDNN cannot be told how often to cut a pooling's tiling, so no reproducer may rest on that.
    trial = maker(_without_cuts(variant))
    built = _without_cuts(trial.variant)
    if _shows(trial, symptom) and recognise(trial, findings) == symptom.finding:
        return Outcome.SAME, built
    if trial.witness is None or trial.final.status is Status.SKIPPED:
        return Outcome.NO_ANSWER, built
    passes = trial.final.status is Status.PASSED and not kind_of(trial.final)
    return Outcome.PASSES if passes else Outcome.OTHER, built


def _without_cuts(variant: Variant) -> Variant:
    return variant.without("cuts") if "cuts" in variant.settings else variant


def _shows(trial: Trial, symptom: Symptom) -> bool:
    if not symptom.stage:
        return kind_of(trial.final) == symptom.kind
    index = trial.goes_wrong_in(symptom.stage) if trial.is_wrong(trial.last) else None
    return index is not None and trial.verdict(index).kind == symptom.kind


def _judge_structure(bench: Bench, library: Library, where: str, variant: Variant) -> tuple[Outcome, Variant]:
    log = library_trial(bench, variant, library).log
    if log is None or log.flaw:
        return Outcome.NO_ANSWER, variant
    _, difference = compared(our_trial(bench, replace(variant, gpu=log.device, cfg=log.cfg)), log)
    if difference is None:
        return Outcome.PASSES, variant
    return Outcome.SAME if difference.pass_name == where else Outcome.OTHER, variant
