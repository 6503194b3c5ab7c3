"""Names the finding behind a failure. It costs a few more kernels, and only cases that fail pay that."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from gpujit.hw import find_gpu
from harness.execute import Verdict
from harness.findings.catalog import load_findings
from harness.findings.recognise import recognise
from harness.status import Status
from harness.sweep.check.observations import Checking, Judgement
from harness.trials.trial import Bench, Trial
from harness.trials.variant import Variant


def named(
    checking: Checking,
    judgement: Judgement,
    trial_of: Callable[[Bench], Trial],
    verdict: Verdict | None = None,
) -> Judgement:
    """`verdict` is that of the trial's last stage, if it has been run."""
    if judgement.status is not Status.FAILED:
        return judgement
    settings = checking.settings
    with checking.timed("findings"):
        trial = trial_of(Bench(settings.seed, settings.libdnnl, settings.memory, checking.threads))
        finding = recognise(trial.knowing(verdict) if verdict else trial, load_findings(settings.findings))
    return replace(judgement, finding=finding.number, title=finding.title) if finding else judgement


def variant_of(checking: Checking) -> Variant:
    """With the tiling of the case's digest, which is the best guess at that of a release build."""
    case = checking.case
    if case.digest and not (case.library and case.library.is_developer_build):
        return Variant(checking.problem, case.digest.digest.device, case.digest.digest.cfg)
    return Variant(checking.problem, find_gpu(case.gpu), case.cfg)
