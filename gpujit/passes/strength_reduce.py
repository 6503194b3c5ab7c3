"""loop_strength_reduce: set a header once before the compute loop, then add to it after each step.

Legal for a scalar store whose value is linear in every loop variable of the compute loop, if the loop has
just one other use of the buffer, and that is later in the same group. The addition goes at the group's end.

In oneDNN: `loop_strength_reducer_t` (jit/pass/strength_reduce.cpp).
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from gpujit.errors import PassError
from gpujit.ir.context import Context
from gpujit.ir.expr import TRUE, ZERO, Expr, Load, Ptr, Select, Var, eq
from gpujit.ir.stmt import EMPTY, Alloc, For, Group, Let, Stmt, Store, seq
from gpujit.ir.traverse import subexpressions, substitution
from gpujit.ir.types import POINTER
from gpujit.passes.editing import reads_registers
from gpujit.repairs import Repair
from gpujit.simplify import simplify


def loop_strength_reduce(root: Stmt, context: Context) -> Stmt:
    return _Reducer().visit(root)


@dataclass
class _Loop:
    stmt: For
    uses_by_loop: dict[Stmt, Counter[Expr]]
    initial_stores: list[Stmt] = field(default_factory=list)

    @cached_property
    def uses(self) -> Counter[Expr]:
        return _buffer_uses(self.stmt, self.uses_by_loop)


@dataclass(slots=True)
class _Reducer:
    loops: list[_Loop] = field(default_factory=list)  # the enclosing ones, outermost first
    lets: dict[Var, tuple[int, Expr]] = field(default_factory=dict)  # with the number of loops around each
    compute_depth: int | None = None  # loops around the compute loop
    increments: list[Stmt] | None = None  # owed at the end of the group that we are in
    uses_by_loop: dict[Stmt, Counter[Expr]] = field(default_factory=dict)

    def visit(self, stmt: Stmt) -> Stmt:
        if type(stmt) is Store:
            return self.visit_store(stmt)
        if type(stmt) is Group:
            return self.visit_group(stmt)
        if type(stmt) is For:
            return seq(self.visit_loop(stmt))
        if type(stmt) is Let and self.loops and stmt.value is not None:
            self.lets[stmt.var] = len(self.loops), stmt.value
        return stmt.map_children(self.visit)

    def visit_loop(self, stmt: For) -> list[Stmt]:
        self.loops.append(_Loop(stmt, self.uses_by_loop))
        outer, self.increments = self.increments, None
        changed = stmt.map_children(self.visit)
        self.increments = outer
        return [*self.loops.pop().initial_stores, changed]

    def visit_group(self, group: Group) -> Stmt:
        if group.label == "compute_loop" and self.compute_depth is None:
            self.compute_depth = len(self.loops)
        if type(group.body) is For:
            *initial_stores, loop = self.visit_loop(group.body)
            return seq([*initial_stores, group.with_body(loop)])
        outer, self.increments = self.increments, []
        body = seq([self.visit(group.body), *self.increments])
        self.increments = outer
        return group.with_body(body)

    def visit_store(self, store: Store) -> Stmt:
        if self.compute_depth is None or store.value.type.lanes > 1:
            return store
        # A reproduced fault: a store that reads what the loop loads is moved out of it all the same.
        if reads_registers(store.value) and Repair.KEEP_STORES_AFTER_LOADS.is_on:
            return store
        start = store.value
        step: Expr = ZERO
        rewind: Expr = ZERO  # what the loop below has added by its end
        inner_loops_end: Expr = TRUE
        depth = len(self.loops)
        while depth and self.loops[depth - 1].uses[store.buf] == 2:
            loop = self.loops[depth - 1].stmt
            value = self.expand(start, depth)
            stride = simplify(substitution({loop.var: loop.var + 1})(value) - value)
            if loop.var in stride.variables:
                break
            start = simplify(substitution({loop.var: loop.init})(value))
            step = simplify(Select(inner_loops_end, step - rewind + stride, step))
            at_end = eq(loop.var, loop.bound - 1)
            inner_loops_end = at_end if inner_loops_end is TRUE else inner_loops_end & at_end
            rewind = simplify((loop.bound - loop.init) * stride)
            depth -= 1
        if depth == len(self.loops) or depth > self.compute_depth:
            return store
        self.loops[depth].initial_stores.append(Store(store.buf, store.offset, start, store.stride))
        if step is not ZERO:
            if self.increments is None:
                raise PassError("loop_strength_reduce", store, "no group inside the loop holds this store")
            self.increments.append(
                Store(store.buf, store.offset, Load(store.value.type, store.buf, store.offset) + step)
            )
        return EMPTY

    def expand(self, expr: Expr, depth: int) -> Expr:
        """`expr` without the variables of lets that are inside `depth` loops or more."""
        lets = self.lets
        while inner := {var: lets[var][1] for var in expr.variables if var in lets and lets[var][0] >= depth}:
            expr = substitution(inner)(expr)
        return expr


def _buffer_uses(loop: For, known: dict[Stmt, Counter[Expr]]) -> Counter[Expr]:
    """How often each buffer is named in `loop`, an alloc included."""
    if loop not in known:
        uses = known[loop] = Counter()
        named: list[Expr] = []
        pending = [loop.body]
        while pending:
            if type(stmt := pending.pop()) is For:
                uses.update(_buffer_uses(stmt, known))
                continue
            pending += stmt.children
            named += [stmt.buf] if type(stmt) is Alloc else stmt.exprs
        for expr, count in Counter(named).items():
            for node in (expr.base,) if type(expr) is Ptr else subexpressions(expr):
                if node.type is POINTER:
                    uses[node] += count
    return known[loop]
