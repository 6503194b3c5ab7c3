"""Names the finding behind a failure. That takes a few more kernels, and only cases that fail pay for it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from gpujit.hw import Gpu, find_gpu
from harness.execute import Verdict
from harness.findings.catalog import load_findings
from harness.findings.recognise import recognise
from harness.logs.kernel_log import Flaw, KernelLog
from harness.mishaps import explain_error
from harness.status import Status
from harness.sweep.check import kernels
from harness.sweep.check.errors import judgement_of_error
from harness.sweep.check.observations import Checking, Judgement
from harness.sweep.result import Witness
from harness.trials.makers import logged_trial, trial_of_build_error
from harness.trials.trial import Bench, Trial
from harness.trials.variant import Variant


def named(
    checking: Checking,
    judgement: Judgement,
    trial_of: Callable[[Bench, Variant], Trial],
    verdict: Verdict | None = None,
) -> Judgement:
    """`verdict` is that of the trial's last stage, if the caller has run it."""
    if judgement.status is not Status.FAILED:
        return judgement
    settings = checking.settings
    bench = Bench(settings.seed, settings.libdnnl, settings.memory, checking.threads)
    try:
        with checking.timed("findings"):
            trial = trial_of(bench, _variant_of(checking))
            finding = recognise(
                trial.knowing(verdict) if verdict else trial, load_findings(settings.findings)
            )
    except Exception as error:  # the failure stands, and no finding excuses it
        _, _, reason = explain_error(error)
        return replace(judgement, reason=f"{judgement.reason}; the search for a finding stopped: {reason}")
    return replace(judgement, finding=finding.number, title=finding.title) if finding else judgement


def named_build_error(checking: Checking, error: Exception, gpu: Gpu, cfg: str) -> Judgement:
    def trial_of(bench: Bench, variant: Variant) -> Trial:
        return trial_of_build_error(bench, replace(variant, gpu=gpu, cfg=cfg), error)

    return named(checking, judgement_of_error(Witness.OURS, error), trial_of)


def named_flaw(checking: Checking, log: KernelLog) -> Judgement:
    judgement = kernels.judgement_of_flaw(checking, log)
    if log.flaw is not Flaw.CREATION_FAILED:
        return judgement
    return named(checking, judgement, partial(logged_trial, log=log))


def _variant_of(checking: Checking) -> Variant:
    """With the tiling of the case's digest, which is the best guess at that of a release build."""
    case = checking.case
    if case.digest and not (case.library and case.library.is_developer_build):
        return Variant(checking.problem, case.digest.digest.device, case.digest.digest.cfg)
    return Variant(checking.problem, find_gpu(case.gpu), case.cfg)
