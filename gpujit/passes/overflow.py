"""fix_int32_overflow: do in 64 bits each 32-bit operation whose known bounds leave its type.

Nothing is done where the bounds are unknown, as with values that come from registers.

In oneDNN: `overflow_fixer_t` (jit/pass/overflow.cpp).
"""

from __future__ import annotations

from math import inf

from gpujit.errors import PassError
from gpujit.ir.context import Context
from gpujit.ir.expr import HOLDS_LOAD, Binary, Cast, Const, Expr, Neg, Shuffle, Var, cast, retype
from gpujit.ir.ops import Op
from gpujit.ir.ranges import UNBOUNDED, Bounds, node_bounds
from gpujit.ir.stmt import For, Let, Stmt
from gpujit.ir.types import POINTER, S32, U16, U32, U64
from gpujit.simplify.nary import canonicalize, reorder_sum, to_binary


def fix_int32_overflow(body: Stmt, context: Context) -> Stmt:
    return _Fixer(context).visit(body)


class _Fixer:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.known: dict[Expr, Bounds] = {
            var: facts.bounds for var, facts in context.constraints.known.items()
        }
        self.vectors: dict[Expr, Expr] = {}  # the value of each vector variable
        self.loaded: set[Var] = set()  # variables that depend on registers
        self.widened: dict[Expr, tuple[Expr, bool]] = {}
        self.done: dict[Expr, Expr] = {}

    def visit(self, stmt: Stmt) -> Stmt:
        if type(stmt) is Let and stmt.value is not None:
            return self.let(stmt, stmt.value)
        if type(stmt) is For:
            _, high = self.bounds(stmt.bound)
            if isinstance(stmt.bound, Const):  # oneDNN leaves out the bound itself only if it is constant
                high -= 1
            self.known.setdefault(stmt.var, (self.bounds(stmt.init)[0], high))
        return stmt.map_exprs(self.fix).map_children(self.visit)

    def let(self, stmt: Let, value: Expr) -> Stmt:
        var = stmt.var
        if var.type.is_int and var not in self.known:
            if self.reads_registers(value):
                self.loaded.add(var)
            elif var.type.lanes == 1:
                self.known[var] = self.bounds(value)
            else:
                self.vectors[var] = value
        fixed, body = self.fix(value), self.visit(stmt.body)
        if fixed.type is not value.type:
            var = self.context.new_var(fixed.type, var.name)
            body = _retyped(body, {stmt.var: var})
        return stmt if fixed is value and body is stmt.body else Let(var, fixed, body)

    def reads_registers(self, expr: Expr) -> bool:
        return bool(expr.holds & HOLDS_LOAD or (self.loaded and not self.loaded.isdisjoint(expr.variables)))

    def bounds(self, expr: Expr) -> Bounds:
        if (found := self.known.get(expr)) is None:
            if type(expr) is Var:
                return UNBOUNDED
            if type(expr) is Cast and expr.a.type is POINTER:  # oneDNN's guess at an address
                found = 0, U32.max if expr.type is U64 else U16.max
            else:
                found = node_bounds(expr, self.bounds)
            self.known[expr] = found
        return found

    def lane(self, expr: Expr, index: int) -> Expr:
        if expr.type.lanes == 1:
            return expr
        if type(expr) is Shuffle:
            return expr[index]
        if type(expr) is Var:
            return self.lane(self.vectors[expr], index) if expr in self.vectors else expr
        if type(expr) is Cast:
            return (
                expr if expr.packs_mask else retype(self.lane(expr.a, index), expr.type.base, expr.saturate)
            )
        return expr.map_children(lambda child: self.lane(child, index))

    def hull(self, expr: Expr) -> Bounds:
        """Bounds that hold for all lanes at once: loose, but much cheaper than lane by lane."""
        if expr.type.lanes == 1:
            return self.bounds(expr)
        if type(expr) is Shuffle:
            lows, highs = zip(*map(self.bounds, expr.children), strict=True)
            return min(lows), max(highs)
        return node_bounds(expr, self.hull) if type(expr) is Binary and expr.op is Op.ADD else UNBOUNDED

    def overflows(self, expr: Expr) -> bool:
        type_ = expr.type.base
        if type_ is not S32 and type_ is not U32:
            return False
        least, most = type_.min, type_.max
        low, high = self.hull(expr)
        if (least <= low and high <= most) or self.reads_registers(expr):
            return False
        lanes = (self.bounds(self.lane(expr, index)) for index in range(expr.type.lanes))
        return any(-inf < low and high < inf and (low < least or high > most) for low, high in lanes)

    def widen(self, expr: Expr) -> tuple[Expr, bool]:
        """`expr` with a cast in each operation that overflows, and whether there was one."""
        if not expr.children:
            return expr, False
        if (result := self.widened.get(expr)) is None:
            operands = [self.widen(child) for child in expr.children]
            found = any([overflowed for _, overflowed in operands])  # noqa: C419
            node = expr.with_children([operand for operand, _ in operands]) if found else expr
            if type(expr) in (Binary, Neg) and self.overflows(node):
                if type(node) is not Binary:
                    raise PassError("fix_int32_overflow", node, "a negation overflows")
                node, found = Binary(node.op, cast(node.a, U64.x(node.type.lanes)), node.b), True
            result = self.widened[expr] = node, found
        return result

    def fix(self, expr: Expr) -> Expr:
        if not expr.children:
            return expr
        if (result := self.done.get(expr)) is None:
            result, found = self.widen(expr)
            if found and type(expr) not in (Binary, Neg):
                result = expr.map_children(self.fix)
            elif found:  # a sum that starts with its 64-bit terms may need no cast
                reordered = to_binary(reorder_sum(canonicalize(expr), wide_first=True))
                result = result if self.widen(reordered)[1] else reordered
            self.done[expr] = result
        return result


def _retyped(body: Stmt, replaced: dict[Var, Var]) -> Stmt:
    """Substitute, and give each let whose value thereby changes type a new variable of that type."""

    def substitute(expr: Expr) -> Expr:
        if replaced.keys().isdisjoint(expr.variables):
            return expr
        return replaced[expr] if type(expr) is Var else expr.map_children(substitute)

    def visit(stmt: Stmt) -> Stmt:
        stmt = stmt.map_exprs(substitute)
        if type(stmt) is Let and stmt.value is not None and stmt.value.type is not stmt.var.type:
            replaced[stmt.var] = var = Var(stmt.var.name, stmt.value.type)
            return Let(var, stmt.value, visit(stmt.body))
        return stmt.map_children(visit)

    return visit(body)
