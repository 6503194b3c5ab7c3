"""The structure verdict: our kernel against oneDNN's log, from the configuration down."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import StrEnum

from gpujit.errors import Unimplemented
from gpujit.ir.parser import parse_stmt
from gpujit.ir.printer import stage_printer
from gpujit.ir.stmt import Stmt
from gpujit.kernel import Kernel
from gpujit.stages import FINAL_STAGE, stage_labels
from harness.compare.consistency import find_contradiction
from harness.compare.facts import (
    Difference,
    config_difference,
    estimate_difference,
    launch_difference,
    override_hint,
)
from harness.compare.ir_text import diff_rows, same_text
from harness.logs.kernel_log import KernelLog, LoggedStage
from harness.logs.pairing.alignment import match_stages
from harness.logs.pairing.recovery import paired


class Structure(StrEnum):
    IDENTICAL = "identical"
    EQUIVALENT = "equivalent"
    DIVERGED = "diverged"
    UNRECORDED = "unrecorded"


def compare_structure(kernel: Kernel, log: KernelLog) -> tuple[Structure, Difference | None]:
    """The verdict and, unless it is `identical`, the first place where the two part."""
    if config := config_difference(kernel.config, log.config, log.is_other_release):
        return Structure.DIVERGED, config.with_remark(override_hint(kernel, log))
    log = paired(log, kernel)
    index, inside = _first_ir_difference(kernel, log)
    estimate = estimate_difference(kernel, log)
    first = estimate if estimate and index == 0 else inside
    if outside := launch_difference(kernel, log) or find_contradiction(log, kernel):
        return Structure.DIVERGED, inside or outside
    if inside and first:
        return judge_difference(first, log.body, lambda: kernel, ("oneDNN's kernel", "ours"))
    return (Structure.EQUIVALENT, estimate) if estimate else (Structure.IDENTICAL, None)


def judge_difference(
    first: Difference, left: str, right: Callable[[], Kernel], names: tuple[str, str]
) -> tuple[Structure, Difference]:
    """The verdict on two kernels that differ only in their IR. `names` are what a reason calls them."""
    from harness.compare.equivalence import find_inequivalence  # NumPy is slow to import and seldom needed

    try:
        kernel = right()
        reason = find_inequivalence(parse_stmt(left), kernel.body, kernel.launch, names)
    except Unimplemented as lack:
        reason = f"the kernels cannot be shown equivalent: {lack}"
    if reason:
        return Structure.DIVERGED, first.with_remark(reason)
    return Structure.EQUIVALENT, first


def _first_ir_difference(kernel: Kernel, log: KernelLog) -> tuple[int, Difference | None]:
    printed = stage_printer()
    names = [stage.name for stage in kernel.stages]
    index, difference = first_stage_difference(
        log.stages, names, lambda i: printed(kernel.stages[i].body), log.is_other_release
    )
    difference = difference or _text_difference(FINAL_STAGE, printed(kernel.body), log.body)
    if difference and log.stages and not log.is_other_release:
        return index, _change_by_added_pass(kernel, log, index, printed) or difference
    if log.stages and not log.is_other_release:
        for label in unmatched_passes(names, [stage.name for stage in log.stages]):
            return index, Difference(label, "we ran this pass, and the log does not have it")
    return index, difference


def _change_by_added_pass(
    kernel: Kernel, log: KernelLog, index: int, printed: Callable[[Stmt], str]
) -> Difference | None:
    """The log's stage `index` differs. A pass that only we run may have changed its input."""
    names = [stage.name for stage in kernel.stages]
    partners = match_stages([stage.name for stage in log.stages], names)
    if index < len(partners) and partners[index] is None:
        return None  # the log has a pass of its own there, which is the one to name
    start = max((partner for partner in partners[:index] if partner is not None), default=-1) + 1
    end = next((partner for partner in partners[index:] if partner is not None), len(names))
    labels = stage_labels(names)
    for added in range(max(start, 1), end):
        before, after = (printed(kernel.stages[at].body) for at in (added - 1, added))
        if not same_text(after, before):
            reason = f"{labels[added]}, which only we run, changes the IR"
            return Difference(labels[added], reason, diff_rows(before, after))
    return None


def first_stage_difference(
    stages: Sequence[LoggedStage], names: Sequence[str], text_of: Callable[[int], str], other_release: bool
) -> tuple[int, Difference | None]:
    """The first of `stages` that differs from its namesake, with its index.

    Another release may add or rename passes. A stage with no namesake then has to equal one of those
    around its place.
    """
    partners = match_stages([stage.name for stage in stages], names)
    previous, matched = 0, ("", "")
    for index, label in enumerate(stage_labels(stage.name for stage in stages)):
        theirs = stages[index].text
        if (partner := partners[index]) is not None:
            if (pair := (text_of(partner), theirs)) != matched and (found := _text_difference(label, *pair)):
                return index, found
            previous, matched = partner, pair
        elif not other_release or not names:
            return index, Difference(label, "oneDNN ran this pass and we did not")
        else:
            following = next((p for p in partners[index:] if p is not None), len(names) - 1)
            if not any(same_text(text_of(i), theirs) for i in range(previous, following + 1)):
                reason = f"{label}, which only one side runs, changes the IR"
                return index, Difference(label, reason, diff_rows(theirs, text_of(previous)))
    return len(stages), None


def unmatched_passes(left: Sequence[str], right: Sequence[str]) -> list[str]:
    """The labels of the passes in `left` that have no namesake in `right`."""
    pairs = zip(stage_labels(left), match_stages(left, right), strict=True)
    return [label for label, partner in pairs if partner is None]


def _text_difference(where: str, ours: str, theirs: str) -> Difference | None:
    if same_text(ours, theirs):
        return None
    return Difference(where, f"the IR first differs after {where}", diff_rows(theirs, ours))
