"""Writes a finding for an unknown cause, with as many proofs as hold on the case and on its smallest form."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from harness.findings.model import FIRST_USER_NUMBER, Finding, Reproducer, Rule
from harness.findings.recognise import recognise
from harness.triage.groups import Member, place_of
from harness.trials.traits import traits_of
from harness.trials.trial import Trial


def propose(member: Member, trials: Sequence[Trial], known: Sequence[Finding]) -> Finding | None:
    """`trials` are of the case, and last of its smallest form. None if nothing but its needs would tell."""
    defect, smallest = member.diagnosis.defect, trials[-1]
    if defect is None or not all(trial.final.status.is_failure for trial in trials):
        return None
    needs = sorted(member.needs.intersection(*(traits_of(trial.variant) for trial in trials)))
    kinds = tuple(dict.fromkeys(str(trial.final.kind) for trial in trials))
    rule = Rule(kinds, (str(smallest.variant.problem.primitive),), needs=tuple(needs))
    number = max(FIRST_USER_NUMBER - 1, *(finding.number for finding in known)) + 1
    title = " in ".join(filter(None, (member.kind, place_of(member.diagnosis))))
    reproducer = Reproducer(smallest.variant.command(member.options), kinds[-1])
    finding = Finding(number, title, (), reproducers=(reproducer,))

    def holds(candidate: Rule) -> bool:
        tried = replace(finding, rules=(candidate,))
        return all(recognise(trial, [tried, *known]) is tried for trial in trials)

    for trait in needs:
        if holds(replace(rule, passes_without=(trait,))):
            rule = replace(rule, passes_without=(*rule.passes_without, trait))
    if holds(replace(rule, passes_without=(), harmless=True)):
        rule = replace(rule, harmless=True)
    # By itself, the stage of a builder or of the code generator would cover every fault that either has.
    is_wide = defect.is_builder or defect.is_code_generator
    by_stage = replace(rule, passes_without=(), harmless=False, stage=defect.stage)
    if defect.stage and (rule.has_proof or not is_wide) and holds(by_stage):
        rule = replace(rule, stage=defect.stage)
    return replace(finding, rules=(rule,)) if rule.has_proof else None
