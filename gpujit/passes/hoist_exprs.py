"""hoist_exprs: move the loop-invariant terms of each sum out of the loops that do not change them.

It looks at the values of lets and stores and the arguments of messages, and leaves bools alone. A term that
reads registers never moves. Sums are regrouped, which is legal for integers that do not wrap in a narrower
type than the sum's, and whose constants do not overflow when added: fix_int32_overflow has seen to that.

In oneDNN: `hoist_exprs_mutator_t` (jit/pass/hoist.cpp).
"""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from gpujit.errors import PassError
from gpujit.ir.context import Context
from gpujit.ir.expr import Cast, Const, Expr, Shuffle, Var, broadcast, is_const, retype
from gpujit.ir.funcs import Send
from gpujit.ir.stmt import Call, For, Group, Let, Stmt, Store, nest
from gpujit.ir.types import POINTER
from gpujit.passes.editing import reads_registers, terms, total
from gpujit.passes.hoisting import hoist_within_budget

_NEVER: Final = sys.maxsize


def hoist_exprs(root: Stmt, context: Context, reserved_regs: int) -> Stmt:
    attempts: list[_Hoister] = []

    def hoist(budget: float) -> Stmt:
        attempts.append(hoister := _Hoister(context, budget))
        return hoister.visit(root)

    hoisted = hoist_within_budget(hoist, root, context, reserved_regs)
    # oneDNN counts an alias or a bool as invariant though it never moves one, and leaves a broken kernel.
    if (stranded := attempts[-1].stranded) is not None:
        raise PassError("hoist_exprs", stranded, "it would leave the loop without a let that it uses")
    return hoisted


class _Needs(NamedTuple):
    """What it takes to compute a value, through all the lets that it uses."""

    loops: int  # how many of the enclosing loops it must stay inside
    size: int  # bytes of the widest variable or value on the way


@dataclass(slots=True)
class _Hoister:
    context: Context
    budget: float  # bytes of registers left for new lets
    loops: list[list[Let]] = field(default_factory=list)  # what goes in front of each enclosing loop
    known: dict[Var, _Needs] = field(default_factory=dict)
    depths: dict[Var, int] = field(default_factory=dict)  # loops around each let, where it ends up
    stranded: Let | None = None

    def visit(self, stmt: Stmt) -> Stmt:
        if type(stmt) is Call:
            return stmt.map_exprs(self.hoist) if type(stmt.func) is Send else stmt
        if type(stmt) is Store:
            value = self.hoist(stmt.value)
            if value is stmt.value or value.key is stmt.value.key:
                return stmt
            return Store(stmt.buf, stmt.offset, value, stmt.stride)  # like oneDNN, without the mask
        if type(stmt) is Let:
            return self.visit_let(stmt)
        loop = stmt.body if type(stmt) is Group else stmt
        if type(loop) is not For:
            return stmt.map_children(self.visit)
        self.loops.append([])
        self.known[loop.var] = _Needs(len(self.loops), loop.var.type.size)
        changed = loop.map_children(self.visit)
        if type(stmt) is Group:  # a labelled loop keeps its label right around it
            changed = stmt.with_body(changed)
        return nest(self.loops.pop(), changed)

    def visit_let(self, let: Let) -> Stmt:
        var, value = let.var, let.value
        if value is not None:
            if self.loops and is_const(value) and var.type.size <= self.budget:
                value = self.define(0, var, value)
            else:
                value = self.hoist(value, var)
            if value is var:
                return self.visit(let.body)
            self.record(var, value, len(self.loops))
        return Let(var, value, self.visit(let.body))

    def hoist(self, expr: Expr, name: Var | None = None) -> Expr:
        """What is left of `expr`. If all of it moves, it takes `name` along."""
        type_ = expr.type
        if (
            type_ is POINTER
            or type_.is_bool
            or type(expr) is Var
            or is_const(expr)
            or type_.size > self.budget
        ):
            return expr
        rest = self.hoist_terms(expr, name)
        if type(expr) is Cast and rest is expr and (operand := self.hoist(expr.a)).key is not expr.a.key:
            return retype(operand, type_, expr.saturate)
        return rest

    def hoist_terms(self, expr: Expr, name: Var | None) -> Expr:
        lanes = expr.type.lanes
        operands = terms(expr)
        for level in range(len(self.loops)):
            if len(operands) == 1:
                operands = [_sum(operands, lanes)]
            invariant: list[Expr] = []
            varying: list[Expr] = []
            for operand in operands:
                loops, size = self.needs(operand)
                (invariant if loops <= level and size <= self.budget else varying).append(operand)
            if not invariant or (len(invariant) == 1 and _is_free(invariant[0], bool(varying))):
                continue
            value = _sum(invariant, lanes)
            var = self.define(
                level, self.context.new_var(value.type) if varying or name is None else name, value
            )
            if not varying:
                return var
            operands = terms(_sum([*varying, var], lanes))
        return _sum(operands, lanes)

    def define(self, level: int, var: Var, value: Expr) -> Var:
        self.loops[level].append(let := Let(var, value))
        self.budget -= let.register_bytes
        self.record(var, value, level)
        if any(self.depths.get(used, 0) > level for used in value.variables):
            self.stranded = let
        return var

    def record(self, var: Var, value: Expr, depth: int) -> None:
        self.depths[var] = depth
        loops, size = self.needs(value)
        self.known[var] = _Needs(loops, max(size, var.type.size))

    def needs(self, expr: Expr) -> _Needs:
        if reads_registers(expr):
            return _Needs(_NEVER, 0)
        loops, size = 0, expr.type.size
        for var in expr.variables:
            var_loops, var_size = self.known.get(var) or (0, var.type.size)
            loops, size = max(loops, var_loops), max(size, var_size)
        return _Needs(loops, size)


def _sum(operands: list[Expr], lanes: int) -> Expr:
    if lanes == 1:
        return total(operands)
    return total([term if term.type.lanes == lanes else broadcast(term, lanes) for term in operands])


def _is_free(term: Expr, in_sum: bool) -> bool:
    """Whether a let for this one term would save nothing."""
    if type(term) is Shuffle:
        return term.is_broadcast and is_const(term)
    return isinstance(term, Const) or (in_sum and type(term) is Var)
