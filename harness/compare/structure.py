"""The structure verdict: our kernel against oneDNN's log, from the configuration down."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache, partial
from typing import Final

from gpujit.errors import Unimplemented
from gpujit.ir.parser import parse_stmt
from gpujit.ir.printer import format_stmt
from gpujit.kernel import Kernel
from gpujit.stages import stage_labels
from harness.compare.ir_text import DiffRow, diff_rows, same_text
from harness.logs.alignment import match_stages
from harness.logs.kernel_log import KernelLog, LoggedStage

# These shape the kernel without showing in its IR. The other fields only explain a difference in the IR.
BINDING_FIELDS: Final = (
    "Source layout",
    "Weights layout",
    "Destination layout",
    "Kernel grid",
    "Thread group",
    "Kernel grid walk order",
    "Registers",
)


class Structure(StrEnum):
    IDENTICAL = "identical"
    EQUIVALENT = "equivalent"
    DIVERGED = "diverged"
    UNRECORDED = "unrecorded"


@dataclass(frozen=True, slots=True)
class Difference:
    where: str  # a stage's label, "kernel", "launch", "plan" or "config: FIELD"
    reason: str
    rows: list[DiffRow] = field(default_factory=list)


def compare_structure(kernel: Kernel, log: KernelLog) -> tuple[Structure, Difference | None]:
    """The verdict and, unless it is `identical`, the first place where the two part."""
    outside = _launch_difference(kernel, log) or config_difference(kernel.config, log.config, BINDING_FIELDS)
    index, inside = _first_ir_difference(kernel, log)
    first = inside or outside
    if first is None:
        return Structure.IDENTICAL, None
    if outside or index == 0:
        config = config_difference(kernel.config, log.config, tuple(log.config))
        first = config or plan_difference(kernel.plan, log.plan) or outside or first
    if outside:
        return Structure.DIVERGED, first
    return judge_difference(first, log.body, lambda: kernel, ("oneDNN's kernel", "ours"))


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
        return Structure.DIVERGED, Difference(first.where, f"{first.reason}; {reason}", first.rows)
    return Structure.EQUIVALENT, first


def _launch_difference(kernel: Kernel, log: KernelLog) -> Difference | None:
    launch = kernel.launch
    local = (launch.threads[0] * launch.simd, *launch.threads[1:])
    ours = tuple(count * size for count, size in zip(launch.groups, local, strict=True)), local
    theirs = log.global_range, log.local_range
    if log.global_range and ours != theirs:
        return Difference("launch", f"oneDNN's global and local ranges are {theirs}, ours {ours}")
    if f"regs: {launch.regs}" not in (execution := log.config.get("Exec config", f"regs: {launch.regs}")):
        return Difference("config: Exec config", f"oneDNN has '{execution}', we have {launch.regs} registers")
    return None


def config_difference(
    ours: Mapping[str, str],
    theirs: Mapping[str, str],
    fields: Sequence[str],
    wording: str = "oneDNN has '{}', we have '{}'",
) -> Difference | None:
    for name in fields:
        if name in theirs and (value := ours.get(name, "")) != theirs[name]:
            reason = wording.format(theirs[name], value)
            return Difference(f"config: {name}", reason, [("!", theirs[name], value)])
    return None


def plan_difference(ours: str, theirs: str) -> Difference | None:
    if ours and theirs and ours.split() != theirs.split():
        return Difference("plan", "the plans differ", diff_rows(theirs, ours))
    return None


def _first_ir_difference(kernel: Kernel, log: KernelLog) -> tuple[int, Difference | None]:
    printed = lru_cache(maxsize=2)(partial(format_stmt, annotate=True))  # most passes change nothing
    names = [stage.name for stage in kernel.stages]
    index, difference = first_stage_difference(
        log.stages, names, lambda i: printed(kernel.stages[i].body), log.is_other_release
    )
    return index, difference or _text_difference("kernel", printed(kernel.body), log.body)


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
