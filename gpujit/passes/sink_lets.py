"""update_loops_for_unrolling: move the lets between the compute loop's levels into the innermost one.

inject_unrolling then sees a perfect nest. Legal if the nest does not branch and nothing else between the
levels uses those lets.

In oneDNN: `unrolling_updater_t` (jit/pass/unroll.cpp).
"""

from __future__ import annotations

from gpujit.errors import PassError
from gpujit.ir.context import Context
from gpujit.ir.stmt import For, Group, Let, Stmt, nest


def update_loops_for_unrolling(root: Stmt, context: Context) -> Stmt:
    enclosing: list[Let] = []
    sunk: set[Let] = set()
    depth = loops_seen = 0

    def visit(stmt: Stmt) -> Stmt:
        if type(stmt) is Group and stmt.label == "compute_loop":
            return visit_nest(stmt)
        return stmt.map_children(visit)

    def visit_nest(stmt: Stmt) -> Stmt:
        nonlocal depth, loops_seen
        if type(stmt) is Let and depth:
            enclosing.append(stmt)
            changed = stmt.map_children(visit_nest)
            return changed.children[0] if enclosing.pop() in sunk else changed
        if type(stmt) is not For:
            return stmt.map_children(visit_nest)
        depth += 1
        number = loops_seen = loops_seen + 1
        body = visit_nest(stmt.body)
        depth -= 1
        if number == loops_seen:  # no loop was met inside
            if not sunk.isdisjoint(enclosing):
                raise PassError("update_loops_for_unrolling", stmt, "a let encloses two innermost loops")
            sunk.update(enclosing)
            body = nest(enclosing, body)
        return stmt if body is stmt.body else stmt.with_body(body)

    return visit(root)
