"""The structure verdict: our kernel against oneDNN's log, from the configuration down."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Final

from gpujit.ir.parser import parse_stmt
from gpujit.ir.printer import format_stmt
from gpujit.ir.stmt import Stmt
from gpujit.kernel import Kernel
from gpujit.stages import stage_labels
from harness.compare.ir_text import DiffRow, diff_rows, same_text
from harness.logs.kernel_log import KernelLog

# These shape the kernel without showing in its IR. The other fields only explain a difference in the IR.
_BINDING_FIELDS: Final = (
    "Source layout",
    "Weights layout",
    "Destination layout",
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
    outside = _launch_difference(kernel, log) or _config_difference(
        kernel.config, log.config, _BINDING_FIELDS
    )
    index, inside = _first_ir_difference(kernel, log)
    first = inside or outside
    if first is None:
        return Structure.IDENTICAL, None
    if outside or index == 0:
        config = _config_difference(kernel.config, log.config, tuple(log.config))
        first = config or _plan_difference(kernel.plan, log.plan) or outside or first
    if outside:
        return Structure.DIVERGED, first
    from harness.compare.equivalence import find_inequivalence  # NumPy is slow to import and seldom needed

    if reason := find_inequivalence(parse_stmt(log.body), kernel.body, kernel.launch):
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


def _config_difference(
    ours: Mapping[str, str], theirs: Mapping[str, str], fields: tuple[str, ...]
) -> Difference | None:
    for name in fields:
        if name in theirs and (value := ours.get(name, "")) != theirs[name]:
            reason = f"oneDNN has '{theirs[name]}', we have '{value}'"
            return Difference(f"config: {name}", reason, [("!", theirs[name], value)])
    return None


def _plan_difference(ours: str, theirs: str) -> Difference | None:
    if ours and theirs and ours.split() != theirs.split():
        return Difference("plan", "the plans differ", diff_rows(theirs, ours))
    return None


def _first_ir_difference(kernel: Kernel, log: KernelLog) -> tuple[int, Difference | None]:
    """Stages are matched by label. With its index among the log's stages."""
    ours = dict(zip(stage_labels(stage.name for stage in kernel.stages), kernel.stages, strict=True))
    labels = stage_labels(stage.name for stage in log.stages)
    matched: tuple[Stmt | None, str] = None, ""  # most passes change nothing, so print each body once
    for index, (label, stage) in enumerate(zip(labels, log.stages, strict=True)):
        if label not in ours:
            return index, Difference(label, "oneDNN ran this pass and we did not")
        if (pair := (ours[label].body, stage.text)) != matched:
            if difference := _text_difference(label, *pair):
                return index, difference
            matched = pair
    return len(labels), _text_difference("kernel", kernel.body, log.body)


def _text_difference(where: str, body: Stmt, theirs: str) -> Difference | None:
    if same_text(ours := format_stmt(body, annotate=True), theirs):
        return None
    return Difference(where, f"the IR first differs after {where}", diff_rows(theirs, ours))
