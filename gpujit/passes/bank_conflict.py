"""inject_bank_conflict_attribute: mark the operands of the multiplies, for the register allocator.

The set is closed when the first of their scopes ends, which leaves out the epilogue. No value changes.

In oneDNN: `bank_conflict_attribute_injector_t` (jit/pass/bank_conflict.cpp).
"""

from __future__ import annotations

from dataclasses import replace

from gpujit.ir.context import Context
from gpujit.ir.expr import ZERO, Expr, Var, base_of
from gpujit.ir.stmt import Alloc, Call, Group, Stmt
from gpujit.passes.editing import is_main_multiply


def inject_bank_conflict_attribute(root: Stmt, context: Context) -> Stmt:
    operands: set[Var] = set()
    noted: set[Expr | None] = set()  # addresses in them
    unchanged: set[Stmt] = set()  # groups, which unrolled iterations share
    closed = False

    def visit(stmt: Stmt) -> Stmt:
        nonlocal closed
        if type(stmt) is Call:
            if not closed and not noted.issuperset(stmt.args[1:]) and is_main_multiply(stmt):
                noted.update(stmt.args[1:])
                operands.update([base_of(source) for source in stmt.exprs[1:] if source is not ZERO])
            return stmt
        if stmt in unchanged:
            return stmt
        changed = stmt.map_children(visit)
        if type(changed) is Alloc and changed.buf in operands:
            closed = True
            return replace(changed, bank_conflict=True)
        if changed is stmt and type(stmt) is Group:
            unchanged.add(stmt)
        return changed

    return visit(root)
