"""One oneDNN build's kernel against another's."""

from __future__ import annotations

from collections.abc import Mapping

from gpujit.problem import Problem
from gpujit.stages import FINAL_STAGE
from harness.compare.facts import ESTIMATES, Difference, field_difference, plan_difference
from harness.compare.ir_text import diff_rows, same_text
from harness.compare.structure import Structure, first_stage_difference, judge_difference
from harness.logs.kernel_log import KernelLog
from harness.logs.memories import memories_of
from harness.logs.multiplies import multiplies_in_assembly
from harness.logs.pairing.recovery import paired
from harness.logs.recorded_kernel import kernel_from_log


def compare_logs(new: KernelLog, old: KernelLog, problem: Problem) -> tuple[Structure, Difference | None]:
    """The verdict and the earliest cause: the tiling, a field of the configuration, the plan or a stage."""
    if new.tiling != old.tiling and (new.config, new.body) != (old.config, old.body):
        reason = f"the tiling was '{old.tiling}' and is '{new.tiling}'"
        return Structure.DIVERGED, Difference("tiling", reason)
    printed = [name for name in new.config if name in old.config]  # a release may add a field
    binding = [name for name in printed if name not in ESTIMATES]
    if outside := _change(new.config, old.config, binding) or _host_difference(new, old):
        return Structure.DIVERGED, outside
    index, inside = 0, None
    if _texts(new) != _texts(old):  # which spares building the many kernels that stay as they were
        new, old = paired(new), paired(old)
        index, inside = _ir_difference(new, old)
    if operands := _operand_difference(new, old):
        return Structure.DIVERGED, inside or operands
    estimate = _change(new.config, old.config, printed) or plan_difference(new.plan, old.plan)
    if inside is None:
        return (Structure.EQUIVALENT, estimate) if estimate else (Structure.IDENTICAL, None)
    first = estimate if estimate and index == 0 else inside
    names = ("the old kernel", "the new")
    return judge_difference(first, old.body, lambda: kernel_from_log(new, problem), names)


def _texts(log: KernelLog) -> list[str]:
    return [log.body, *(stage.record.raw for stage in log.stages)]


def _change(new: Mapping[str, str], old: Mapping[str, str], fields: list[str]) -> Difference | None:
    return field_difference(new, old, fields, "it was '{}' and is '{}'")


def _host_difference(new: KernelLog, old: KernelLog) -> Difference | None:
    """Of what both logs tell."""
    was, now = (old.global_range, old.local_range), (new.global_range, new.local_range)
    if old.global_range and new.global_range and was != now:
        return Difference("launch", f"the ranges were {was} and are {now}")
    if None not in (old.zero_outs, new.zero_outs) and old.zero_outs != new.zero_outs:
        return Difference(
            "launch", f"{old.zero_outs} buffers were cleared before it, and {new.zero_outs} are"
        )
    before, after = memories_of(old), memories_of(new)
    for name, memory in after.items():
        if name in before and before[name].tag != memory.tag:
            return Difference("layouts", f"{name} was created as {before[name].tag} and is {memory.tag}")
    return None


def _operand_difference(new: KernelLog, old: KernelLog) -> Difference | None:
    if not (new.assembly and old.assembly) or new.assembly == old.assembly:
        return None
    before, after = multiplies_in_assembly(old.assembly.text), multiplies_in_assembly(new.assembly.text)
    for statement in sorted(before.keys() & after.keys()):
        if before[statement] != after[statement]:
            was, now = " or ".join(sorted(before[statement])), " or ".join(sorted(after[statement]))
            return Difference("assembly", f"`{statement}` had {was} and has {now}")
    return None


def _ir_difference(new: KernelLog, old: KernelLog) -> tuple[int, Difference | None]:
    """With the index of its stage, which is 0 where a log has none."""
    index = 0
    if new.stages and old.stages:
        old_names = [stage.name for stage in old.stages]
        index, found = first_stage_difference(new.stages, old_names, lambda i: old.stages[i].text, True)
        if found:  # its rows have the new text on the left
            return index, Difference(found.where, found.reason, [(mark, b, a) for mark, a, b in found.rows])
    if same_text(new.body, old.body):
        return index, None
    return index, Difference(FINAL_STAGE, "the final kernels differ", diff_rows(old.body, new.body))
