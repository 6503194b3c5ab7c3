"""Holds our passes against oneDNN's with no builder involved: each alone, or all as a chain."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Final

from gpujit.errors import BadConfig, PassError
from gpujit.ir.context import Context
from gpujit.ir.expr import Binary, Cast, Expr, Ternary, Var
from gpujit.ir.interning import building
from gpujit.ir.ops import Op
from gpujit.ir.parser import parse_stmt
from gpujit.ir.printer import format_stmt, strip_annotations
from gpujit.ir.ranges import parse_constraints
from gpujit.ir.stmt import Let, Stmt
from gpujit.ir.traverse import bottom_up, bound_variable, rewrite_exprs, used_variables, walk
from gpujit.passes.pipeline import Step
from gpujit.problem import Problem
from gpujit.stages import FINAL_STAGE
from harness.compare.consistency import find_contradiction
from harness.compare.facts import Difference
from harness.compare.ir_text import DiffRow, diff_rows, same_text
from harness.logs.kernel_log import KernelLog
from harness.logs.pairing.alignment import match_stages
from harness.logs.pairing.recovery import paired
from harness.logs.recorded_kernel import host_side
from harness.logs.recorded_pipeline import recorded_pipeline

_TEMPORARY: Final = re.compile(r"^ *(?:alloc )?(tmp|h)(?:_(\d+))?(?:\.\w+ = |\[\d+\]\()", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class PassResult:
    name: str  # as the log has it
    matched: bool
    changed: bool  # whether oneDNN's pass changed its input
    diff: list[DiffRow] = field(default_factory=list)
    error: str = ""  # why ours gave nothing to compare


@building()
def check_passes(log: KernelLog, only: Collection[str] = ()) -> list[PassResult]:
    """Give each of our passes, or `only` those named, the input that oneDNN's had.

    In a log of another release, passes that we lack are passed over.
    Raises `Unimplemented` for a log whose passes cannot be run alone.
    """
    log = paired(log)
    steps, context = recorded_pipeline(log)
    if not log.is_other_release and (wrong_order := _order_mismatch(steps, log)):
        return [wrong_order]
    partners = match_stages([stage.name for stage in log.stages], [step.name for step in steps])
    results = []
    body: Stmt | None = None  # `text` as IR, if we have it
    text = ""
    for index, (partner, stage) in enumerate(zip(partners, log.stages, strict=True)):
        expected = stage.text
        if partner is None or (only and stage.name not in only):
            body = body if expected == text else None
        else:
            if body is None:
                body = parse_stmt(text) if index else _first_input(stage.name, parse_stmt(expected))
            _assume_ranges(context, body, log.stages[max(index - 1, 0)].ranges)
            result, body = _check(steps[partner], body, context, text, expected)
            results.append(result)
        if expected != text:
            _reserve_temporaries(context, text := expected)
    return results


@building()
def check_chain(log: KernelLog) -> PassResult:
    """Run all our passes from oneDNN's first stage, and compare the last. A miss names where they part."""
    log = paired(log)
    steps, context = recorded_pipeline(log)
    if wrong_order := _order_mismatch(steps, log):
        return wrong_order
    bodies = [start_of_chain(log, context)]
    try:
        for step in steps[1:]:
            bodies.append(step(bodies[-1], context))
    except (PassError, BadConfig) as error:
        return PassResult(steps[len(bodies)].name, False, True, error=str(error))
    if not same_text(format_stmt(bodies[-1], annotate=True), log.stages[-1].text):
        for body, stage in zip(bodies, log.stages, strict=True):
            if not same_text(ours := format_stmt(body, annotate=True), stage.text):
                return PassResult(stage.name, False, True, diff_rows(stage.text, ours))
    return PassResult(steps[-1].name, True, True)


def find_unchecked_difference(log: KernelLog, problem: Problem) -> Difference | None:
    """What the passes alone do not show: a final kernel that is not the last stage, or a contradiction."""
    last, final = _statements(log.stages[-1].text), _statements(log.body)
    if final not in (last, ["kernel {", *last, "}"]):
        rows = diff_rows("\n".join(final), "\n".join(last))
        return Difference(FINAL_STAGE, "the final kernel is not what the last pass made", rows)
    return find_contradiction(log, host_side(log, problem))


def _statements(text: str) -> list[str]:
    return [line.strip() for line in strip_annotations(text).split("\n")]


def start_of_chain(log: KernelLog, context: Context) -> Stmt:
    """oneDNN's first stage. `context` is given its ranges and the names that it has taken."""
    first = log.stages[0]
    body = parse_stmt(first.text)
    _assume_ranges(context, body, first.ranges)
    _reserve_temporaries(context, first.text)
    return body


def _check(
    step: Step, body: Stmt, context: Context, text: str, expected: str
) -> tuple[PassResult, Stmt | None]:
    """Also returns our output if it prints exactly as oneDNN's, which spares parsing that."""
    changed = expected != text
    try:
        output = step(body, context)
    except (PassError, BadConfig) as error:
        return PassResult(step.name, False, changed, error=str(error)), None
    ours = text if output is body and text else format_stmt(output, annotate=True)
    if same_text(ours, expected):
        return PassResult(step.name, True, changed), output if ours == expected else None
    return PassResult(step.name, False, changed, diff_rows(expected, ours)), None


def _order_mismatch(steps: list[Step], log: KernelLog) -> PassResult | None:
    names = [step.name for step in steps], [stage.name for stage in log.stages]
    for ours, theirs in zip_longest(*names, fillvalue="nothing"):
        if ours != theirs:
            return PassResult(theirs, False, True, error=f"we run {ours} where oneDNN runs {theirs}")
    return None


def _first_input(name: str, first_stage: Stmt) -> Stmt:
    """The input of the first pass is not logged, but that pass is easy to undo."""
    if name == "fixup_idiv":
        return rewrite_exprs(first_stage, bottom_up(_plain_division))
    while isinstance(first_stage, Let) and first_stage.value is None:
        first_stage = first_stage.body
    return first_stage


def _plain_division(expr: Expr) -> Expr:
    match expr:  # the builder itself writes Stream-K's divisions with their multipliers
        case Ternary(Op.IDIV | Op.IMOD as op, a, b, Var(magic)) if not magic.startswith("sk_"):
            return Binary(Op.DIV if op is Op.IDIV else Op.MOD, a, b.a if isinstance(b, Cast) else b)
    return expr


def _assume_ranges(context: Context, body: Stmt, ranges: str) -> None:
    variables = [var for stmt in walk(body) if (var := bound_variable(stmt)) is not None]
    context.constraints = parse_constraints(ranges, used_variables(body).union(variables))


def _reserve_temporaries(context: Context, text: str) -> None:
    """Number on from oneDNN's temporaries: some passes order their lets by name."""
    highest: dict[str, int] = {}
    for stem, number in _TEMPORARY.findall(text):
        highest[stem] = max(highest.get(stem, 0), int(number or 0))
    for stem, last in highest.items():
        context.names.update([stem, *[f"{stem}_{number}" for number in range(1, last + 1)]])
