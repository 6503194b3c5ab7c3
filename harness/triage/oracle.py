"""Says whether a case fails as another did, for the shrinker."""

from __future__ import annotations

from dataclasses import replace

from harness.execute import Verdict
from harness.status import Status
from harness.sweep.check import Settings
from harness.triage.shrink import Outcome
from harness.triage.trial import Failure, build_trial, kind_of
from harness.triage.variants import Variant


def judge(failure: Failure, settings: Settings, variant: Variant) -> tuple[Outcome, Variant]:
    trial = build_trial(variant, settings)
    if isinstance(trial, Verdict):
        return Outcome.SAME if failure == Failure(kind_of(trial)) else Outcome.NO_ANSWER, variant
    built = replace(variant, cfg=trial.kernel.cfg or variant.cfg)
    if trial.shows(failure):
        return Outcome.SAME, built
    passes = trial.final.status is Status.PASSED and not kind_of(trial.final)
    return Outcome.PASSES if passes else Outcome.OTHER, built
