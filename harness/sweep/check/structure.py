"""The modes of `gpujit diff`, which compare IR and run nothing."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from typing import Final

from gpujit.kernel import Kernel
from gpujit.stages import stage_labels
from harness.compare.structure import Difference, Structure, compare_structure, unmatched_passes
from harness.logs.kernel_log import KernelLog
from harness.logs.pairing.recovery import paired
from harness.status import Status
from harness.sweep.check import kernels
from harness.sweep.check.digests import check_digest
from harness.sweep.check.errors import BUILD_ERRORS, explain_error
from harness.sweep.check.observations import Checking, Comparison, Judgement, Note, Observation, Tiling
from harness.sweep.identity import digest
from harness.sweep.result import Witness

VANISHED: Final = "vanished kernel"


def check_diff(checking: Checking) -> Iterator[Observation]:
    if checking.case.digest:
        yield from check_digest(checking, checking.case.digest.digest)
        return
    log = yield from kernels.read_log(checking)
    yield Tiling(log.cfg, "log")
    if log.flaw:
        yield kernels.judgement_of_flaw(checking, log)
        return
    try:
        kernel = kernels.build_ours(checking, log.cfg, log)
    except BUILD_ERRORS as error:
        status, kind, reason = explain_error(error)
        if status.is_failure:
            yield Judgement(Witness.CASE, status, reason, kind)
        yield comparison_of_failed_build(log, "" if status.is_failure else reason)
        return
    yield (facts := kernels.kernel_facts(kernel))
    yield from compare_with_log(checking, kernel, facts.digest, log)


def comparison_of_failed_build(log: KernelLog, reason: str = "") -> Comparison:
    """oneDNN built a kernel and we did not."""
    return Comparison(Structure.DIVERGED, Difference("build", reason), fingerprint=kernels.digest_of_log(log))


def compare_with_log(
    checking: Checking, kernel: Kernel, kernel_digest: str, log: KernelLog
) -> Generator[Observation, None, Structure]:
    with checking.timed("structure"):
        structure, difference = compare_structure(kernel, log)
    yield _comparison(structure, difference, log, kernel_digest)
    yield from _notes_on_passes(log, [stage.name for stage in kernel.stages], "gpujit")
    return structure


def _comparison(
    structure: Structure, difference: Difference | None, log: KernelLog, other: str
) -> Comparison:
    """The first difference can hide a second, so the fingerprint covers both kernels whole."""
    if difference is None:
        return Comparison(structure)
    fingerprint = digest(difference.where, difference.reason, kernels.digest_of_log(log), other)
    return Comparison(structure, difference, stage_labels(stage.name for stage in log.stages), fingerprint)


def _notes_on_passes(log: KernelLog, others: Sequence[str], other_name: str) -> Iterator[Note]:
    logged = [stage.name for stage in log.stages]
    if logged and others and logged != others:
        for owner, sides in (("this log", (logged, others)), (other_name, (others, logged))):
            if labels := unmatched_passes(*sides):
                yield Note(f"only {owner} has {', '.join(labels)}")


def check_per_pass(checking: Checking) -> Iterator[Observation]:
    from harness.compare.per_pass import check_passes, find_unchecked_difference  # it imports every pass

    log = yield from kernels.read_log(checking)
    yield Tiling(log.cfg, "log")
    if log.flaw:
        yield kernels.judgement_of_flaw(checking, log)
        return
    log = paired(log)
    if not (log.stages and (checks := check_passes(log))):
        yield Judgement(Witness.CASE, Status.SKIPPED, "the log holds no stages, which take level 200")
        return
    names = [check.name for check in checks]
    if log.is_other_release and (lacking := unmatched_passes([stage.name for stage in log.stages], names)):
        yield Note(f"only this log has {', '.join(lacking)}")
    labels = stage_labels(names)
    differences = [
        Difference(label, check.error or f"given oneDNN's input, our {label} gives other IR", check.diff)
        for label, check in zip(labels, checks, strict=True)
        if not check.matched
    ]
    if beyond := find_unchecked_difference(log, checking.problem):
        differences.append(beyond)
    yield Comparison(
        Structure.DIVERGED if differences else Structure.IDENTICAL,
        differences[0] if differences else None,
        labels,
        digest(differences, kernels.digest_of_log(log)),
        passes=[(check.name, check.matched) for check in checks],
        changed_by_onednn=[check.changed for check in checks],
    )


def check_against(checking: Checking) -> Iterator[Observation]:
    from harness.compare.releases import compare_logs  # likewise

    new_ref, old_ref = checking.case.log, checking.case.against
    with checking.timed("reading"):
        new = new_ref.read() if new_ref else None
        old = old_ref.read() if old_ref else None
    if new:
        yield from kernels.log_facts(new)
        yield Tiling(new.cfg, "log")
    if refusal := _nothing_to_compare(checking, new, old):
        yield refusal
        return
    assert new and old, "both hold a kernel"
    with checking.timed("structure"):
        structure, difference = compare_logs(new, old, checking.problem)
    yield _comparison(structure, difference, new, kernels.digest_of_log(old))
    yield from _notes_on_passes(new, [stage.name for stage in old.stages], "the old log")


def _nothing_to_compare(checking: Checking, new: KernelLog | None, old: KernelLog | None) -> Judgement | None:
    had_kernel = old is not None and not old.flaw
    if new is None and had_kernel:
        return Judgement(Witness.CASE, Status.FAILED, "only the old logs have this kernel", VANISHED)
    if new and new.flaw:
        judgement = kernels.judgement_of_flaw(checking, new)
        if had_kernel and not judgement.status.is_failure:
            return Judgement(Witness.CASE, Status.FAILED, judgement.reason, VANISHED)
        return judgement
    if old is None:
        return Judgement(Witness.CASE, Status.SKIPPED, "only the new logs have this problem")
    if old.flaw:
        return Judgement(Witness.CASE, Status.SKIPPED, f"the old log has no kernel: {old.flaw_reason}")
    return None
