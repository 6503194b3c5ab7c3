"""One oneDNN build's kernel against another's."""

from __future__ import annotations

from typing import Final

from gpujit.problem import Problem
from harness.compare.ir_text import diff_rows, same_text
from harness.compare.structure import (
    BINDING_FIELDS,
    Difference,
    Structure,
    config_difference,
    first_stage_difference,
    judge_difference,
    plan_difference,
)
from harness.logs.kernel_log import KernelLog

_LAUNCH_FIELDS: Final = ("Exec config", *BINDING_FIELDS)


def is_unchanged(new: KernelLog, old: KernelLog) -> bool:
    """Needs no annotations, and so spares building the many kernels that stay as they were."""

    def content(log: KernelLog) -> tuple[object, ...]:
        stages = [stage.record.raw for stage in log.stages]
        return log.config, log.tiling, log.body, stages, log.global_range, log.local_range, log.assembly

    return content(new) == content(old)


def compare_logs(new: KernelLog, old: KernelLog, problem: Problem) -> tuple[Structure, Difference | None]:
    """The verdict and the earliest cause: the tiling, a field of the configuration, the plan or a stage."""
    outside = _field_difference(new, old, _LAUNCH_FIELDS)
    ranges = [(log.global_range, log.local_range) for log in (old, new)]
    if old.global_range and new.global_range and ranges[0] != ranges[1]:
        outside = outside or Difference("launch", f"the ranges were {ranges[0]} and are {ranges[1]}")
    index, inside = len(new.stages), None
    if new.stages and old.stages:
        old_names = [stage.name for stage in old.stages]
        index, inside = first_stage_difference(new.stages, old_names, lambda i: old.stages[i].text, True)
    if inside:  # its rows have the new text on the left
        inside = Difference(inside.where, inside.reason, [(mark, b, a) for mark, a, b in inside.rows])
    elif not same_text(new.body, old.body):
        inside = Difference("kernel", "the final kernels differ", diff_rows(old.body, new.body))
    if (first := inside or outside) is None:
        return Structure.IDENTICAL, None
    if new.tiling != old.tiling:
        return Structure.DIVERGED, Difference(
            "tiling", f"the tiling was '{old.tiling}' and is '{new.tiling}'"
        )
    if outside or index == 0 or not (new.stages and old.stages):
        config = _field_difference(new, old, tuple(new.config))
        first = config or plan_difference(new.plan, old.plan) or outside or first
    if outside:
        return Structure.DIVERGED, first
    from harness.logs.recorded_kernel import kernel_from_log

    return judge_difference(
        first, old.body, lambda: kernel_from_log(new, problem), ("the old kernel", "the new")
    )


def _field_difference(new: KernelLog, old: KernelLog, fields: tuple[str, ...]) -> Difference | None:
    """A field that only one release prints is no difference."""
    printed = [name for name in fields if name in new.config]
    return config_difference(new.config, old.config, printed, "it was '{}' and is '{}'")
