"""Tells which finding a failure is, if any.

A shape that has one fault can have a second. So a rule's conditions only pick the candidates, and its proofs
run more kernels to show that this fault accounts for all that is wrong.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Final

from gpujit.repairs import Repair
from harness.corpus.words import type_name
from harness.findings.model import Finding, Rule
from harness.findings.patches import patched
from harness.findings.prediction import excused, predicts, twins_of
from harness.findings.repaired import Repaired
from harness.mishaps import OVER_BUDGET
from harness.status import Status
from harness.trials.makers import our_trial
from harness.trials.traits import traits_of, without_trait
from harness.trials.trial import Trial

_FIRST_GUESSES: Final = 4  # at the tiling of a release build


def recognise(trial: Trial, findings: Sequence[Finding]) -> Finding | None:
    if trial.final.status is not Status.FAILED:
        return None
    inquiry = _Inquiry(trial, [finding for finding in findings if not finding.is_fixed_in(trial.version)])
    fitting = [(finding, rule) for finding, rule in inquiry.candidates if _fits_failure(rule, trial)]
    for finding, rule in fitting:
        if inquiry.proves(finding, rule):
            return finding
    repairs = [(finding, rule) for finding, rule in fitting if rule.repair]
    if repairs and inquiry.finds_twin_further_on():
        return next((finding for finding, rule in repairs if inquiry.proves(finding, rule)), None)
    return None


def _fits_failure(rule: Rule, trial: Trial) -> bool:
    if trial.final.kind not in rule.kinds or not all(text in trial.final.reason for text in rule.reason):
        return False
    remaining = iter(trial.launches)  # each match uses up the launches before it
    return all(name in remaining for name in rule.launches)


class _Inquiry:
    def __init__(self, trial: Trial, findings: Sequence[Finding]) -> None:
        self.trial, self.findings = trial, findings
        self._guesses = twins_of(trial)
        self.candidates = list(self._rules_that_fit_the_case())
        # A case can have two listed faults, and is right only once both are repaired.
        self.repairs = frozenset(Repair(rule.repair) for _, rule in self.candidates if rule.repair)

    def _rules_that_fit_the_case(self) -> Iterator[tuple[Finding, Rule]]:
        variant = self.trial.variant
        traits = traits_of(variant)
        for finding in self.findings:
            for rule in finding.rules:
                if rule.primitives and variant.problem.primitive not in rule.primitives:
                    continue
                if rule.gpus and variant.gpu.name not in rule.gpus:
                    continue
                if rule.types and set(rule.types).isdisjoint(map(type_name, variant.problem.types)):
                    continue
                if traits.issuperset((*rule.needs, *rule.passes_without)):
                    yield finding, rule

    def proves(self, finding: Finding, rule: Rule) -> bool:
        """The cheapest proofs come first."""
        trial = self.trial
        if rule.declined and not self._is_foreseen(rule.declined):
            return False
        others = [other for other in self.findings if other is not finding]
        if rule.harmless and not self._is_rid_of_it(excused(trial), others):
            return False
        if rule.patch and not self._needs_patch(rule.patch, others):
            return False
        if rule.stage and not any(_starts_in(rule.stage, each) for each in self._with_stages()):
            return False
        if rule.repair and not any(each.needs(Repair(rule.repair), self.repairs) for each in self._repaired):
            return False
        return all(self._passes_without(trait, others) for trait in rule.passes_without)

    @cached_property
    def _twins(self) -> list[Trial]:
        """Our own kernels that go wrong exactly as the witness does."""
        if self.trial.is_ours:
            return [self.trial]
        return self._twin_among(islice(self._guesses, _FIRST_GUESSES))

    def _twin_among(self, guesses: Iterator[Trial]) -> list[Trial]:
        twin = next((twin for twin in guesses if predicts(twin, self.trial)), None)
        return [twin] if twin else []

    def finds_twin_further_on(self) -> bool:
        """Each guess costs a run, so most wait until nothing else has named the failure."""
        if self._twins:
            return False
        self._twins = self._twin_among(self._guesses)
        self._repaired = list(map(Repaired, self._twins))
        return bool(self._twins)

    @cached_property
    def _repaired(self) -> list[Repaired]:
        return list(map(Repaired, self._twins))

    def _with_stages(self) -> list[Trial]:
        return [self.trial] if self.trial.last > 0 else self._twins

    def _is_foreseen(self, words: str) -> bool:
        ours = our_trial(self.trial.bench, self.trial.variant)
        return ours.kernel is None and ours.final.status is Status.SKIPPED and words in ours.final.reason

    def _needs_patch(self, name: str, others: Sequence[Finding]) -> bool:
        if self.trial.is_ours or (again := patched(self.trial, name)) is None:
            return False
        return self._is_rid_of_it(again, others)

    def _is_rid_of_it(self, again: Trial, others: Sequence[Finding]) -> bool:
        """The failure has changed, and nothing is wrong now but what other findings explain."""
        if again.final.fingerprint == self.trial.final.fingerprint:
            return False
        return again.is_right or recognise(again, others) is not None

    def _passes_without(self, trait: str, others: Sequence[Finding]) -> bool:
        """A log cannot be asked for another case, so a twin stands in for it."""
        trial = self.trial if self.trial.maker else next(iter(self._twins), None)
        if trial is None or trial.maker is None or (simpler := without_trait(trial.variant, trait)) is None:
            return False
        again = trial.maker(simpler)
        if again.final.status is Status.INVALID_ARGUMENTS or again.final.kind == OVER_BUDGET:
            again = trial.maker(simpler.untiled())  # the old tiling does not suit it
        return self._is_rid_of_it(again, others)


def _starts_in(stage: str, trial: Trial) -> bool:
    """A later pass that adds a fault of its own changes the fingerprint."""
    index = trial.goes_wrong_in(stage)
    return index is not None and trial.verdict(index).fingerprint == trial.final.fingerprint
