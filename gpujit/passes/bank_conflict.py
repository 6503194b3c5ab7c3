"""inject_bank_conflict_attribute: mark the operands of the multiplies, for the register allocator.

The set is closed when the first of their scopes ends, which leaves out the epilogue. The mark changes no value.
"""

from __future__ import annotations

from dataclasses import replace

from gpujit.ir.context import Context
from gpujit.ir.expr import ZERO, Var, base_of
from gpujit.ir.funcs import Dpas, Mad
from gpujit.ir.stmt import Alloc, Call, Group, Stmt
from gpujit.passes.editing import is_main_multiply


def inject_bank_conflict_attribute(root: Stmt, context: Context) -> Stmt:
    operands: set[Var] = set()
    unchanged: set[Stmt] = set()
    closed = False

    def visit(stmt: Stmt) -> Stmt:
        nonlocal closed
        if type(stmt) is Call:
            if not closed and type(stmt.func) in (Dpas, Mad):
                note_operands(stmt)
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

    def note_operands(call: Call) -> None:
        sources = {base_of(source) for source in call.exprs[1:] if source is not ZERO}
        if not sources <= operands and is_main_multiply(call):
            operands.update(sources)

    return visit(root)
