"""Placing lets and allocs around the statements that need them, and what they cost in registers.

In oneDNN: `inject_alloc_stmts`, `inject_dangling_let_stmts` (jit/pass/alloc.cpp); `get_peak_regs`
(gemm/jit/dsl/ir/ir.cpp).
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable

from gpujit.arith import div_up
from gpujit.ir.expr import Var
from gpujit.ir.stmt import EMPTY, Alloc, Let, Scope, Seq, Stmt, nest, seq
from gpujit.ir.traverse import rewrite_stmts, used_variables, walk


def inject_allocs(body: Stmt, allocs: Iterable[Alloc], innermost: bool = False) -> Stmt:
    """Wrap `body` in `allocs`, the last outermost; or give each the smallest scope that holds its uses."""
    return _Placement(body, allocs).visit(body) if innermost else nest(list(allocs)[::-1], body)


def remove_allocs(body: Stmt) -> tuple[Stmt, list[Alloc]]:
    """`body` without its allocs, and those allocs in program order."""
    allocs = [stmt for stmt in walk(body) if isinstance(stmt, Alloc)]
    return rewrite_stmts(body, lambda stmt: stmt.body if isinstance(stmt, Alloc) else stmt), allocs


class _Placement:
    """Statements are numbered in program order, so a subtree is a range of numbers."""

    def __init__(self, body: Stmt, allocs: Iterable[Alloc]) -> None:
        self.allocs = {alloc.buf: alloc for alloc in allocs}
        self.first: dict[Var, int] = {}
        last: dict[Var, int] = {}
        first_leaf = None
        for number, stmt in enumerate(stmt for stmt in walk(body) if stmt is not EMPTY):
            if first_leaf is None and all(child is EMPTY for child in stmt.children):
                first_leaf = number
            for expr in stmt.exprs:
                for var in expr.variables:
                    if var in self.allocs:
                        self.first.setdefault(var, number)
                        last[var] = number
        self.ending: dict[int, list[Var]] = {}
        for buf in self.allocs:  # oneDNN puts an unused buffer around the first plain statement
            self.ending.setdefault(last.get(buf, self.first.setdefault(buf, first_leaf or 0)), []).append(buf)
        self.last = self.first | last
        self.waiting: list[Var] = []  # past their last use, and not yet placed
        self.count = 0

    def visit(self, stmt: Stmt) -> Stmt:
        if stmt is EMPTY:
            return stmt
        start = self.count
        self.count += 1
        self.waiting += self.ending.get(start, ())
        if not isinstance(stmt, Seq):
            stmt = stmt.map_children(self.visit)
            inside = self.take_from(start)
            return (
                nest([alloc for buf, alloc in self.allocs.items() if buf in inside], stmt) if inside else stmt
            )
        starts, parts = [], []
        for child in stmt.stmts:
            starts.append(self.count)
            parts.append(self.visit(child))
        spans = {
            buf: (bisect_right(starts, self.first[buf]) - 1, bisect_right(starts, self.last[buf]) - 1)
            for buf in self.take_from(start)
        }
        for buf in sorted(spans, key=lambda buf: (spans[buf][1] - spans[buf][0], buf.name)):
            begin, end = spans[buf]
            while parts[begin] is EMPTY:  # inside an earlier scope, which this one must then enclose
                begin -= 1
            scope = self.allocs[buf].with_body(seq(parts[begin : end + 1]))
            parts[begin : end + 1] = [scope, *[EMPTY] * (end - begin)]
        return seq(parts)

    def take_from(self, start: int) -> list[Var]:
        inside = [buf for buf in self.waiting if self.first[buf] >= start]
        if inside:
            self.waiting = [buf for buf in self.waiting if self.first[buf] < start]
        return inside


def inject_dangling_lets(root: Stmt) -> Stmt:
    """Stretch each let that has no body over the statements after it, up to its last use."""
    return rewrite_stmts(root, lambda stmt: _close_lets(stmt) if isinstance(stmt, Seq) else stmt)


def _close_lets(block: Seq) -> Stmt:
    dangling = {i: stmt for i, stmt in enumerate(block.stmts) if isinstance(stmt, Let) and stmt.body is EMPTY}
    if not dangling:
        return block
    last_use = {var: i for i, stmt in enumerate(block.stmts) for var in used_variables(stmt)}
    open_lets: list[Let] = []
    bodies: list[list[Stmt]] = [[]]
    for i, stmt in enumerate(block.stmts):
        if i in dangling:
            open_lets.append(dangling[i])
            bodies.append([])
        else:
            bodies[-1].append(stmt)
        while open_lets and last_use.get(open_lets[-1].var, i) <= i:
            closed = open_lets.pop().with_body(seq(bodies.pop()))
            bodies[-1].append(closed)
    return seq(bodies[0])


def peak_regs(root: Stmt, grf_size: int, external_bytes: int = 0, skip_lets: bool = False) -> int:
    """The most registers that the lets and allocs in scope take at any one point."""

    def peak(stmt: Stmt) -> int:
        size = 0
        while isinstance(stmt, Scope):
            if type(stmt) is Alloc:
                size += stmt.register_bytes(grf_size)
            elif type(stmt) is Let and not skip_lets:
                size += stmt.register_bytes
            stmt = stmt.body
        return size + max([peak(child) for child in stmt.children if child.children], default=0)

    return div_up(external_bytes + peak(root), grf_size)
