"""A pipeline is a sequence of steps; running it gives the IR after each.

oneDNN calls its passes one after another in each builder, and logs each result with `trace_pass`
(gemm/jit/dsl/ir/pass/trace.cpp). Here the sequence is data, so an experiment can edit it.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Final, TypeAlias

from gpujit.errors import BadEdit, MissingStage, PassError
from gpujit.ir.context import Context
from gpujit.ir.interpreter import with_roomy_stack
from gpujit.ir.stmt import Stmt
from gpujit.ir.verifier import is_well_formed, verify
from gpujit.kernel import Stage
from gpujit.stages import find_stage

Pass: TypeAlias = Callable[[Stmt, Context], Stmt]

_stopwatches: Final[list[dict[str, float]]] = []


@dataclass(frozen=True, slots=True)
class Step:
    name: str  # as oneDNN's log has it
    run: Pass
    when: bool = True
    required: bool = False  # a later pass or machine code cannot do without it

    def __call__(self, body: Stmt, context: Context) -> Stmt:
        start = time.process_time() if _stopwatches else 0.0
        try:
            return self.run(body, context)
        except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise PassError(self.name, body, f"{type(error).__name__}: {error}") from error
        finally:
            for seconds in _stopwatches:
                seconds[self.name] = seconds.get(self.name, 0.0) + time.process_time() - start


@dataclass(frozen=True, slots=True)
class LeaveOut:
    """Do not run the pass at `label`. Its stage stays, unchanged from the one before, so no label shifts."""

    label: str  # as `gpujit ir --after` takes it: `hoist_exprs`, `simplify_pass#2` or an index


@dataclass(frozen=True, slots=True)
class AddPass:
    """Run a function of one's own after the pass at `label`, or `before` it, as a stage of its own."""

    run: Pass
    label: str
    before: bool = False
    name: str = ""  # of the new stage; by default the function's


Edit: TypeAlias = LeaveOut | AddPass


@with_roomy_stack
def run_pipeline(
    steps: Iterable[Step], body: Stmt, context: Context, edits: Sequence[Edit] = ()
) -> tuple[Stage, ...]:
    stages = []
    for step in _edited([step for step in steps if step.when], edits):
        body = step(body, context)
        stages.append(Stage(step.name, body))
    return tuple(stages)


def _edited(steps: list[Step], edits: Sequence[Edit]) -> list[Step]:
    """Labels name the stages of the unedited pipeline. Passes added at one place run in the order given."""
    names = [step.name for step in steps]
    kept = list(steps)
    before: list[list[Step]] = [[] for _ in steps]
    after: list[list[Step]] = [[] for _ in steps]
    for edit in edits:
        try:
            index = find_stage(names, edit.label)
        except LookupError as error:
            raise MissingStage(edit.label, str(error)) from None
        match edit:
            case LeaveOut(label) if steps[index].required:
                reason = f"'{label}' cannot be left out: a later pass or machine code needs what it does"
                raise BadEdit(label, reason)
            case LeaveOut():
                kept[index] = replace(steps[index], run=_unchanged)
            case AddPass(before=True):
                before[index].append(_added_step(edit, names))
            case AddPass():
                after[index].append(_added_step(edit, names))
    edited: list[Step] = []
    for leading, step, trailing in zip(before, kept, after, strict=True):
        edited += [*leading, step, *trailing]
    return edited


def _unchanged(body: Stmt, context: Context) -> Stmt:
    return body


def _added_step(edit: AddPass, taken: Sequence[str]) -> Step:
    name = edit.name or getattr(edit.run, "__name__", "added_pass")
    if name in taken:  # or it would be taken for oneDNN's pass, and shift the `#2` of that pass's labels
        name = f"added_{name}"
    return Step(name, partial(_run_added, name, edit.run))


def _run_added(name: str, run: Pass, body: Stmt, context: Context) -> Stmt:
    """Blames the added pass for IR that it breaks, on which the next pass would otherwise fail."""
    try:
        result = run(body, context)
    except Exception as error:  # a user's function can raise anything
        raise PassError(name, body, f"{type(error).__name__}: {error}") from error
    if not isinstance(result, Stmt):
        raise PassError(name, body, f"it returned {type(result).__name__}, not a statement")
    try:
        verify(result)
    except PassError as error:
        if is_well_formed(body):  # it is not until the launch's variables are declared
            raise PassError(name, error.where, error.reason) from error
    return result


@contextmanager
def timed_passes() -> Iterator[dict[str, float]]:
    """Add up, by name, the processor seconds of each step that runs inside the block."""
    _stopwatches.append({})
    try:
        yield _stopwatches[-1]
    finally:
        _stopwatches.pop()
