"""unroll_loops: replace each loop marked `[unroll: N]` by N copies of its body.

The loop must have constant bounds and N iterations. Each copy has lets and buffers of its own.

In oneDNN: `loop_unroller_t` (jit/pass/unroll.cpp).
"""

from __future__ import annotations

from gpujit.errors import PassError
from gpujit.ir.context import Context
from gpujit.ir.expr import Int, Var
from gpujit.ir.stmt import Alloc, For, Group, Let, Stmt, seq
from gpujit.passes.editing import Template, loop_range


def unroll_loops(root: Stmt, context: Context) -> Stmt:
    unchanged: set[Stmt] = set()  # groups, which inject_unrolling shares between iterations

    def rename(var: Var) -> Var:
        return context.new_var(var.type, var.name)

    def visit(stmt: Stmt) -> Stmt:
        if stmt in unchanged:
            return stmt
        changed = stmt.map_children(visit)
        if type(changed) is For and changed.unroll != 1:
            body = Template(changed.body, [changed.var], renamed=(Let, Alloc))
            return seq([body.fill({changed.var: Int(value)}, rename) for value in _iterations(changed)])
        if changed is stmt and type(stmt) is Group:
            unchanged.add(stmt)
        return changed

    return visit(root)


def _iterations(loop: For) -> range:
    values = loop_range(loop, "unroll_loops")
    if len(values) != loop.unroll:
        raise PassError(
            "unroll_loops", loop, f"only a whole loop unrolls, and this has {len(values)} iterations"
        )
    return values
