"""Comparing what a log says around its IR: the configuration, the plan and the launch."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Final

from gpujit.ir.printer import strip_annotations
from gpujit.kernel import Kernel
from gpujit.problem import Primitive
from harness.compare.ir_text import DiffRow, diff_rows
from harness.logs.digest import Digest
from harness.logs.kernel_log import KernelLog, choices_of
from harness.logs.pairing.recovery import differing_choices

# Fields that shape nothing. Like the plan, they explain a difference in the IR but make none.
ESTIMATES: Final = ("Threads", "Estimated GRF usage")
# Fields that shape the kernel without showing in its IR, so that no release may leave them out.
_INDISPENSABLE: Final = (
    "Exec config",
    "Source layout",
    "Weights layout",
    "Destination layout",
    "Kernel grid",
    "Thread group",
    "Kernel grid walk order",
    "Command",
)
_CHOICES: Final = "Configuration line"


@dataclass(frozen=True, slots=True)
class Difference:
    where: str  # a stage's label, "kernel", "launch", "layouts", "assembly", "plan" or "config: FIELD"
    reason: str
    rows: list[DiffRow] = field(default_factory=list)

    @property
    def pass_name(self) -> str:
        """`where`, without the count that tells two stages of one pass apart."""
        return self.where.partition("#")[0]

    def with_remark(self, remark: str) -> Difference:
        return replace(self, reason=f"{self.reason}; {remark}") if remark else self


def field_difference(
    ours: Mapping[str, str],
    theirs: Mapping[str, str],
    fields: Iterable[str],
    wording: str = "oneDNN has '{}', we have '{}'",
) -> Difference | None:
    for name in fields:
        own, logged = ours.get(name, ""), theirs.get(name, "")
        if own != logged:
            return Difference(f"config: {name}", wording.format(logged, own), [("!", logged, own)])
    return None


def config_difference(
    ours: Mapping[str, str], theirs: Mapping[str, str], other_release: bool
) -> Difference | None:
    """In any field but the estimates. Another release may print more or fewer fields and choices."""
    fields = [name for name in {**theirs, **ours} if name not in ESTIMATES]
    if other_release:
        own, logged = choices_of(ours), choices_of(theirs)
        fields = [name for name in fields if name in ours and (name in theirs or name in _INDISPENSABLE)]
        if all(own[key] == logged[key] for key in own.keys() & logged.keys()):
            fields = [name for name in fields if name != _CHOICES]
    return field_difference(ours, theirs, fields)


def override_hint(kernel: Kernel, log: KernelLog) -> str:
    """A stock log shows what oneDNN's `cfg` variable did, but not that it was set."""
    if log.header or log.generator is not Primitive.CONV or not (words := differing_choices(kernel, log)):
        return ""
    stated = shlex.quote(f"{log.override} {words}".strip())
    return f"if oneDNN's cfg variable was set, state it, as with --cfg {stated}"


def estimate_difference(kernel: Kernel, log: KernelLog) -> Difference | None:
    printed = [name for name in ESTIMATES if name in log.config or not log.is_other_release]
    if kernel.plan and log.stages and not log.plan:
        return Difference("plan", "the log has the passes, but not the plan")
    return field_difference(kernel.config, log.config, printed) or plan_difference(kernel.plan, log.plan)


def plan_difference(ours: str, theirs: str) -> Difference | None:
    ours, theirs = strip_annotations(ours), strip_annotations(theirs)
    if ours and theirs and ours.split() != theirs.split():
        return Difference("plan", "the plans differ", diff_rows(theirs, ours))
    return None


def launch_difference(kernel: Kernel, log: KernelLog | Digest) -> Difference | None:
    launch = kernel.launch
    local = (launch.threads[0] * launch.simd, *launch.threads[1:])
    ours = tuple(count * size for count, size in zip(launch.groups, local, strict=True)), local
    theirs = log.global_range, log.local_range
    if log.global_range and ours != theirs:
        return Difference("launch", f"oneDNN's global and local ranges are {theirs}, ours {ours}")
    cleared = _cleared_buffers(kernel)
    if log.zero_outs not in (None, cleared):
        return Difference(
            "launch", f"oneDNN clears {log.zero_outs} buffers before it, and we clear {cleared}"
        )
    return None


def _cleared_buffers(kernel: Kernel) -> int:
    """A nested convolution that makes the zero points' table runs on one more, which is its image."""
    outputs = sum(1 for argument in kernel.arguments.values() if argument.zeroed)
    table = kernel.zero_point_table
    return outputs + 1 if table and not table.bytes_after_weights else outputs
