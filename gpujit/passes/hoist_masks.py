"""hoist_send_masks: compute the masks of a group's messages once, ahead of the group, packed into bits.

A mask moves if it depends on no loop variable and reads no registers. With `share_conjuncts`, masks are
built from their `&&` operands when there are fewer distinct operands than masks.

In oneDNN: `hoist_send_masks_mutator_t` (jit/pass/hoist.cpp).
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

from gpujit.arith import round_up
from gpujit.errors import PassError
from gpujit.ir.context import Context
from gpujit.ir.expr import Binary, Cast, Expr, Var, cast, is_const
from gpujit.ir.funcs import MASK, Send
from gpujit.ir.ops import Op
from gpujit.ir.stmt import Call, For, Group, Let, Stmt, nest
from gpujit.ir.types import Type
from gpujit.passes.editing import reads_registers
from gpujit.passes.hoisting import hoist_within_budget
from gpujit.simplify import simplify

# By `Expr.key`: the variable, and the spelling that was met first.
Definitions: TypeAlias = dict[Expr, tuple[Var, Expr]]


def hoist_send_masks(
    root: Stmt, context: Context, label: str, share_conjuncts: bool, reserved_regs: int
) -> Stmt:
    def hoist(budget: float) -> Stmt:
        return _Hoister(context, label, share_conjuncts, budget).visit(root)

    return hoist_within_budget(hoist, root, context, reserved_regs)


class _Hoister:
    def __init__(self, context: Context, label: str, share_conjuncts: bool, budget: float) -> None:
        self.context, self.label, self.share_conjuncts, self.budget = context, label, share_conjuncts, budget
        self.inside = False
        self.per_iteration: set[Var] = set()
        self.inner_lets: dict[Var, Expr] = {}
        self.expanded: dict[Expr, Expr] = {}
        self.masks: Definitions = {}
        self.maskless: set[Stmt] = set()  # groups, which unrolled iterations share

    def visit(self, stmt: Stmt) -> Stmt:
        if type(stmt) is Call:
            return self.visit_send(stmt) if self.inside and type(stmt.func) is Send else stmt
        if type(stmt) is Group:
            return self.visit_group(stmt)
        if type(stmt) is For:
            self.per_iteration.add(stmt.var)
        elif type(stmt) is Let and stmt.value is not None:
            if not self.per_iteration.isdisjoint(stmt.value.variables):
                self.per_iteration.add(stmt.var)
            elif self.inside:
                self.inner_lets[stmt.var] = stmt.value
        return stmt.map_children(self.visit)

    def visit_group(self, group: Group) -> Stmt:
        if group.label == self.label:
            self.inside, self.masks = True, {}
            changed = group.map_children(self.visit)
            self.inside = False
            return nest(self.definitions(), changed)
        if group not in self.maskless and (changed := group.map_children(self.visit)) is not group:
            return changed
        self.maskless.add(group)
        return group

    def visit_send(self, call: Call) -> Stmt:
        mask = call.args[MASK]
        if mask is None or is_const(mask) or not self.per_iteration.isdisjoint(mask.variables):
            return call
        if not mask.type.is_bool:
            raise PassError("hoist_send_masks", call, f"the mask is a {mask.type}")
        value = simplify(self.expand(mask))
        if reads_registers(value):
            return call
        if value.key not in self.masks:
            self.masks[value.key] = self.packed_var(mask), value
        return call.with_arg(MASK, Cast(mask.type, self.masks[value.key][0]))

    def expand(self, expr: Expr) -> Expr:
        """`expr` in terms of what is defined outside the group."""
        if self.inner_lets.keys().isdisjoint(expr.variables):
            return expr
        if (known := self.expanded.get(expr)) is None:
            if isinstance(expr, Var):
                known = self.expand(self.inner_lets[expr])
            else:
                known = expr.map_children(self.expand)
            self.expanded[expr] = known
        return known

    def packed_var(self, mask: Expr) -> Var:
        """A bit for each lane, and at least the 16 of a flag register."""
        return self.context.new_var(Type(f"u{max(mask.type.lanes, 16)}"))

    def definitions(self) -> list[Let]:
        if not self.share_conjuncts:
            return _lets(self.masks.values())
        operands: Definitions = {}
        combined: Definitions = {}
        for var, mask in _by_name(self.masks.values()):
            value = self.from_operands(mask, operands)
            combined.setdefault(value.key, (var, value))
        if len(operands) < len(combined):
            return _lets(operands.values()) + _lets(combined.values())
        return _lets(self.masks.values())

    def from_operands(self, mask: Expr, operands: Definitions) -> Expr:
        if isinstance(mask, Binary) and mask.op is Op.AND:
            a, b = self.from_operands(mask.a, operands), self.from_operands(mask.b, operands)
            return Binary(Op.AND, a if a.type is b.type else cast(a, b.type), b)
        value = simplify(mask)
        if value.key not in operands:
            if value.type.size > self.budget:
                return value
            var = self.packed_var(mask)
            operands[value.key] = var, value
            self.budget -= round_up(var.type.size, 4)
        return operands[value.key][0]


def _by_name(definitions: Iterable[tuple[Var, Expr]]) -> list[tuple[Var, Expr]]:
    """In oneDNN's order, which compares names as text: `tmp_10` comes before `tmp_9`."""
    return sorted(definitions, key=lambda definition: definition[0].name)


def _lets(definitions: Iterable[tuple[Var, Expr]]) -> list[Let]:
    return [Let(var, cast(value, var.type)) for var, value in reversed(_by_name(definitions))]
