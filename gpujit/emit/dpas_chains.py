"""Marks the dpas calls that the next can follow without a pause (dsl/ir/pass/dpas.cpp)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Final

from gpujit.ir.expr import Expr, Var, base_of
from gpujit.ir.funcs import Dpas
from gpujit.ir.stmt import Call, Group, Stmt, seq, statements

# Positions among the arguments of a dpas.
DST: Final = 0
SRC1: Final = 2
SRC2: Final = 3
_FULL_ROWS: Final = 8


def systolic(stmt: Stmt) -> Dpas | None:
    """The instruction, if `stmt` calls a dpas or a dpasw."""
    if isinstance(stmt, Call) and isinstance(stmt.func, Dpas) and not stmt.func.is_dp4a:
        return stmt.func
    return None


def in_multiplies(body: Stmt, rewrite: Callable[[Stmt], Stmt]) -> Stmt:
    """Rewrite the body of each `mul` group."""
    if isinstance(body, Group) and body.label == "mul":
        return body.with_body(rewrite(body.body))
    return body.map_children(lambda child: in_multiplies(child, rewrite))


def forward_sums(body: Stmt) -> Stmt:
    """Pair up the full dpas calls on each accumulator, so that one hands its sums straight to the other.

    The second moves up to follow the first, which is marked {Fwd}. From `inject_dpas_fwd`.
    """
    slots: list[list[Stmt]] = []
    unpaired: dict[Expr, tuple[Call, list[Stmt]]] = {}  # by accumulator, with the slot that holds the call
    for stmt in statements(body):
        dpas = systolic(stmt)
        if not isinstance(stmt, Call) or dpas is None or dpas.rows != _FULL_ROWS:
            slots.append([stmt])
        elif waiting := unpaired.pop(stmt.arg(DST), None):
            first, slot = waiting
            slot[:] = replace(first, forwards=True), stmt
        else:
            slots.append([stmt])
            unpaired[stmt.arg(DST)] = stmt, slots[-1]
    return seq(stmt for slot in slots for stmt in slot)


def mark_atomic(body: Stmt) -> Stmt:
    """Mark {Atomic} each dpas that forwards its sums, or whose src1 the next one reuses.

    After a forwarding pair, the next may reuse the src1 of either. From `inject_dpas_atomic`.
    """
    stmts = statements(body)
    chained = list(stmts)
    for i, stmt in enumerate(stmts[:-1]):
        if not isinstance(stmt, Call) or not systolic(stmt):
            continue
        held = [_held_operands(stmt)]
        if i > 0 and isinstance(before := stmts[i - 1], Call) and before.forwards:
            held.append(_held_operands(before))
        if stmt.forwards or _held_operands(stmts[i + 1]) in held:
            chained[i] = replace(stmt, atomic=True)
    return seq(chained)


def _held_operands(stmt: Stmt) -> tuple[Expr, Var] | None:
    """What two dpas calls must have in common to form a chain."""
    if isinstance(stmt, Call) and systolic(stmt):
        return stmt.arg(SRC1), base_of(stmt.arg(SRC2))
    return None
