"""eliminate_common_subexprs: bind each repeated expression once, in the smallest scope around its uses.

Expressions that read registers are left alone, since a store may come between two of them. If the
new variables overflow the register file, the pass starts again without the least useful ones.

In oneDNN: `eliminate_common_subexprs_impl` (gemm/jit/dsl/ir/pass/cse.cpp).
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from gpujit.ir.context import Context
from gpujit.ir.expr import HOLDS_LOAD, HOLDS_TERNARY, Binary, Expr, Neg, Shuffle, Var, base_of, cast
from gpujit.ir.funcs import REGS, Send
from gpujit.ir.stmt import Alloc, Call, For, If, Let, Scope, Stmt, Store, nest
from gpujit.ir.traverse import find, find_groups
from gpujit.ir.types import U16, U32
from gpujit.passes.cse_budget import Binding, cost_of, over_budget


def eliminate_common_subexprs(
    body: Stmt, context: Context, reserved_regs: int = 0, gmem_bufs: int = 0
) -> Stmt:
    """`gmem_bufs` is how many copies of the global-to-SLM buffers a later pass will make."""
    limit = (context.regs - reserved_regs) * context.grf_size
    if gmem_bufs > 1:
        limit -= (gmem_bufs - 1) * _g2s_bytes(body)
    census = _Census(body)
    first = _Rewrite(census, context, skipped=())
    result = first.visit(body)
    if dropped := over_budget(result, first.bindings, limit, context.grf_size):
        return _Rewrite(census, context, {binding.key for binding in dropped}).visit(body)
    return result


def _g2s_bytes(body: Stmt) -> int:
    calls = [call for group in find_groups(body, "g2s_load") for call in find(group, Call)]
    buffers = {base_of(call.arg(REGS)) for call in calls if isinstance(call.func, Send)}
    return sum({alloc.buf: alloc.size for alloc in find(body, Alloc) if alloc.buf in buffers}.values())


@dataclass(slots=True)
class _Usage:
    expr: Expr  # as first spelled
    parts: list[_Usage]
    first: int  # the lowest and the highest number of a statement that uses it
    last: int
    refs: int = 1  # a repeat does not count its parts again


class _Census:
    """Numbers the statements in program order, and finds who uses each candidate."""

    def __init__(self, body: Stmt) -> None:
        self.usages: dict[Expr, _Usage] = {}  # by key; parts come before the whole
        self.outermost: dict[Expr, list[_Usage]] = {}
        self.parents = [0]  # number 0 stands above the root
        self.visit(body, 0)
        for usage in reversed(self.usages.values()):
            for part in usage.parts:
                part.first, part.last = min(part.first, usage.first), max(part.last, usage.last)

    def visit(self, stmt: Stmt, parent: int) -> None:
        number = len(self.parents)
        self.parents.append(parent)
        if type(stmt) is Let or type(stmt) is For:  # whose own expressions lie outside their scope
            for expr in stmt.exprs[:2]:
                self.count(expr, parent)
        else:
            for expr in stmt.exprs:
                if expr.children:
                    self.count(expr, number)
        for child in stmt.children:
            self.visit(child, number)

    def count(self, expr: Expr, site: int) -> list[_Usage]:
        """Record one use of the outermost candidates in `expr`, and return them."""
        if (found := self.outermost.get(expr)) is None:
            is_candidate = _is_candidate(expr)
            if not is_candidate or expr.key not in self.usages:
                found = [
                    usage for child in expr.children if child.children for usage in self.count(child, site)
                ]
                if is_candidate:
                    self.usages[expr.key] = _Usage(expr, found, site, site)
                    found = [self.usages[expr.key]]
                self.outermost[expr] = found
                return found
            found = self.outermost[expr] = [self.usages[expr.key]]
        for usage in found:
            usage.refs += 1
            if site > usage.last:
                usage.last = site
            elif site < usage.first:
                usage.first = site
        return found

    def home(self, usage: _Usage) -> int:
        """The innermost statement that holds every use."""
        number = usage.last
        while number > usage.first:
            number = self.parents[number]
        return number


def _is_candidate(expr: Expr) -> bool:
    if expr.holds & HOLDS_LOAD:
        return False
    return type(expr) is Binary or type(expr) is Neg or (type(expr) is Shuffle and not expr.is_broadcast)


class _Rewrite:
    def __init__(self, census: _Census, context: Context, skipped: Collection[Expr]) -> None:
        self.census, self.context, self.skipped = census, context, skipped
        self.bindings: dict[Var, Binding] = {}
        self.names: dict[Expr, Var] = {}  # by key
        self.homed: dict[int, list[Var]] = {}
        self.done: dict[Expr, Expr] = {}
        self.count = 0

    def visit(self, stmt: Stmt) -> Stmt:
        self.count += 1
        number = self.count
        if type(stmt) is Store and any(expr.holds & HOLDS_TERNARY for expr in stmt.exprs):
            return stmt
        stmt = stmt.map_exprs(self.replace)
        if type(stmt) is If:  # `map_children` would skip an empty else, which has a number too
            stmt = If(stmt.cond, self.visit(stmt.body), self.visit(stmt.else_body))
        else:
            stmt = stmt.map_children(self.visit)
        if (variables := self.homed.pop(number, None)) is not None:
            lets = self.lets(variables)
            stmt = stmt.with_body(nest(lets, stmt.body)) if isinstance(stmt, Scope) else nest(lets, stmt)
        return nest(self.lets(self.homed.pop(0, [])), stmt) if number == 1 else stmt

    def replace(self, expr: Expr) -> Expr:
        if not expr.children:
            return expr
        if (result := self.done.get(expr)) is None:
            result = expr.map_children(self.replace)
            if _is_candidate(expr) and (var := self.variable(expr.key, result)) is not None:
                result = cast(var, expr.type) if expr.type.is_bool else var
            elif type(expr) is Shuffle:
                result = cast(result, expr.type)  # folds the lanes
            self.done[expr] = result
        return result

    def variable(self, key: Expr, value: Expr) -> Var | None:
        if (var := self.names.get(key)) is not None:
            return var
        usage = self.census.usages.get(key)
        if usage is None or usage.refs <= 1 or key in self.skipped:
            return None
        type_ = value.type
        if type_.is_bool:  # which is kept as bits, at the price of a move for each use
            if (cost := cost_of(value)[0]) + usage.refs + 1 >= cost * usage.refs:
                return None
            type_ = U16 if type_.lanes <= 16 else U32
        var = self.names[key] = self.context.new_var(type_)
        self.bindings[var] = Binding(key, usage.expr if value.key is key else value, usage.refs)
        self.homed.setdefault(self.census.home(usage), []).append(var)
        return var

    def lets(self, variables: list[Var]) -> list[Let]:
        """In order of name, except that each follows those that it needs."""
        waiting = set(variables)
        lets = []

        def define(expr: Expr) -> None:
            if type(expr) is not Var:
                for child in expr.children:
                    define(child)
            elif expr in waiting:
                waiting.remove(expr)
                define(value := self.bindings[expr].value)
                lets.append(Let(expr, cast(value, expr.type) if value.type.is_bool else value))

        for var in sorted(variables, key=lambda var: var.name):
            define(var)
        return lets
