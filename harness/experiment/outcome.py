"""Builds one case with and without some edits of the pipeline, and says what they did."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from gpujit.compile import build_kernel
from gpujit.errors import BadEdit
from gpujit.hw import find_gpu
from gpujit.ir.counts import Counts, count_code
from gpujit.ir.printer import format_stmt
from gpujit.kernel import Kernel
from gpujit.passes.pipeline import Edit, LeaveOut
from harness.findings.catalog import load_findings
from harness.findings.recognise import recognise
from harness.logs.pairing.recovery import on_its_device
from harness.mishaps import OVER_BUDGET
from harness.sweep.cases import Case
from harness.sweep.settings import DEFAULTS, Settings
from harness.trials.makers import library_trial, our_trial, trial_of_build_error, trial_of_kernel
from harness.trials.trial import Bench, Trial
from harness.trials.variant import Variant


class Effect(StrEnum):
    BREAKS = "breaks"  # the edited kernel is wrong, or cannot be built
    DOES_NOT_FIT = "does not fit"  # in the registers or SLM, with this tiling
    HOLDS = "holds"  # the kernel is another, and its results are right or wrong only by a finding
    UNCHANGED = "unchanged"
    UNKNOWN = "unknown"  # it is wrong without the edits too, or could not be judged
    NOT_APPLICABLE = "not applicable"  # this kernel lacks the pass, or cannot do without it
    NO_KERNEL = "no kernel"  # even without the edits


@dataclass(frozen=True, slots=True)
class Outcome:
    index: int  # of the case
    command: str  # that checks the unedited kernel, with its tiling
    effect: Effect
    reason: str = ""
    blamed: str = ""  # the edit that breaks it
    tiling_from: str = ""  # log, digest, cfg or ours
    before: Counts | None = None
    after: Counts | None = None


def name_of(edit: Edit) -> str:
    if isinstance(edit, LeaveOut):
        return f"leaving out {edit.label}"
    return edit.name or getattr(edit.run, "__name__", "the added pass")


def try_edits(case: Case, edits: Sequence[Edit], settings: Settings = DEFAULTS, threads: int = 1) -> Outcome:
    """Both kernels have oneDNN's tiling wherever a log, a digest or a developer build gives it."""
    if case.entry is None or case.is_settled:
        reason = case.entry.reason if case.entry else "the log names no problem"
        return Outcome(case.index, case.entry.repro if case.entry else "", Effect.NO_KERNEL, reason)
    settings = settings.for_entry(case.entry)
    bench = Bench(settings.seed, settings.libdnnl, settings.memory, threads)
    variant, source = _tiled(case, Variant(case.entry.problem, find_gpu(case.gpu), case.cfg), bench)
    plain = our_trial(bench, variant)
    command = plain.variant.command(["--seed", str(settings.seed)] if settings.seed else [])
    outcome = Outcome(case.index, command, Effect.NO_KERNEL, tiling_from=source)
    if plain.kernel is None:
        return replace(outcome, reason=plain.final.reason)
    try:
        edited = _edited(plain, edits)
    except BadEdit as misfit:
        return replace(outcome, effect=Effect.NOT_APPLICABLE, reason=str(misfit))
    after = _counts(edited.kernel) if edited.kernel else None
    outcome = replace(outcome, before=_counts(plain.kernel), after=after)
    if edited.kernel and _text(edited.kernel) == _text(plain.kernel):
        return replace(outcome, effect=Effect.UNCHANGED)
    return _judged(outcome, plain, edited, edits, settings)


def _tiled(case: Case, given: Variant, bench: Bench) -> tuple[Variant, str]:
    log = on_its_device(case.log.read()) if case.log else None
    if log is None and case.library:
        log = library_trial(bench, given, case.library).log
    if log and log.tiling:
        return replace(given, gpu=log.device, cfg=log.cfg), "log"
    if case.digest:
        return replace(given, gpu=case.digest.digest.device, cfg=case.digest.digest.cfg), "digest"
    return given, "cfg" if given.cfg != given.untiled().cfg else "ours"


def _edited(plain: Trial, edits: Sequence[Edit]) -> Trial:
    """Raises `BadEdit`."""
    variant = plain.variant
    try:
        kernel = build_kernel(variant.problem, variant.gpu, variant.cfg, edits)
    except BadEdit:
        raise
    except Exception as error:  # a later pass can meet IR that it has never seen
        return trial_of_build_error(plain.bench, variant, error, edits)
    return trial_of_kernel(plain.bench, variant, kernel, edits)


def _judged(
    outcome: Outcome, plain: Trial, edited: Trial, edits: Sequence[Edit], settings: Settings
) -> Outcome:
    findings, verdict = load_findings(settings.findings), edited.final

    def holds(trial: Trial) -> bool:
        return trial.is_right or (not plain.is_right and recognise(trial, findings) is not None)

    if verdict.kind.replace("-", " ") == OVER_BUDGET:  # the builder's word for it, or the simulator's
        return replace(outcome, effect=Effect.DOES_NOT_FIT, reason=verdict.reason)
    if holds(edited):
        return replace(outcome, effect=Effect.HOLDS)
    if not verdict.status.is_failure:
        return replace(outcome, effect=Effect.UNKNOWN, reason=verdict.reason)
    if not holds(plain):
        return replace(outcome, effect=Effect.UNKNOWN, reason=f"without the edits: {plain.final.reason}")
    # The stage that goes wrong can be a later one, which trusts its input. So the edits are added one by one.
    counts = (count for count in range(1, len(edits)) if not holds(_edited(plain, edits[:count])))
    blamed = edits[next(counts, len(edits)) - 1]
    return replace(outcome, effect=Effect.BREAKS, reason=verdict.reason, blamed=name_of(blamed))


def _counts(kernel: Kernel) -> Counts:
    return count_code(kernel.body, kernel.launch.gpu.grf_size)


def _text(kernel: Kernel) -> str:
    return format_stmt(kernel.body, annotate=True)
