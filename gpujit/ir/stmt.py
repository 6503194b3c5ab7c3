"""Statements. They compare by identity and never change once built.

Each has the same four members, so that a traversal needs no case for each kind: `exprs` and
`children` list what it holds directly, and `map_exprs` and `map_children` rebuild it, returning
the statement itself if nothing changed. The variable that it binds is not among its `exprs`.

In oneDNN: `stmt_impl_t` (gemm/jit/dsl/ir/core.hpp).
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Final, TypeAlias

from gpujit.arith import round_up
from gpujit.ir.expr import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Expr,
    Load,
    Operand,
    Var,
    all_lanes_are,
    as_expr,
    broadcast,
    retype,
)
from gpujit.ir.funcs import Builtin, Func

ExprMap: TypeAlias = Callable[[Expr], Expr]
StmtMap: TypeAlias = Callable[["Stmt"], "Stmt"]


class Stmt:
    __slots__ = ()

    @property
    def exprs(self) -> tuple[Expr, ...]:
        return ()

    @property
    def children(self) -> tuple[Stmt, ...]:
        return ()

    def map_exprs(self, change: ExprMap) -> Stmt:
        return self

    def map_children(self, change: StmtMap) -> Stmt:
        return self


class Scope(Stmt):
    """A statement with one body."""

    __slots__ = ()
    body: Stmt

    def with_body(self, body: Stmt) -> Stmt:
        raise NotImplementedError

    @property
    def children(self) -> tuple[Stmt, ...]:
        return (self.body,)

    def map_children(self, change: StmtMap) -> Stmt:
        body = change(self.body)
        return self if body is self.body else self.with_body(body)


@dataclass(slots=True, eq=False, repr=False)
class Seq(Stmt):
    """Two or more statements, none of them a Seq; or EMPTY. Build it with `seq`."""

    stmts: tuple[Stmt, ...]

    @property
    def children(self) -> tuple[Stmt, ...]:
        return self.stmts

    def map_children(self, change: StmtMap) -> Stmt:
        stmts = tuple([change(stmt) for stmt in self.stmts])
        return self if stmts == self.stmts else seq(stmts)


EMPTY: Final = Seq(())


def seq(stmts: Iterable[Stmt]) -> Stmt:
    flat: list[Stmt] = []
    for stmt in stmts:
        if type(stmt) is Seq:
            flat += stmt.stmts
        else:
            flat.append(stmt)
    if len(flat) > 1:
        return Seq(tuple(flat))
    return flat[0] if flat else EMPTY


def statements(stmt: Stmt) -> tuple[Stmt, ...]:
    """The inverse of `seq`."""
    return stmt.stmts if isinstance(stmt, Seq) else (stmt,)


@dataclass(slots=True, eq=False, repr=False)
class Let(Scope):
    """Binds a variable for the length of its body."""

    var: Var
    value: Expr | None  # None: the launch supplies it
    body: Stmt = EMPTY

    def with_body(self, body: Stmt) -> Let:
        return Let(self.var, self.value, body)

    @property
    def exprs(self) -> tuple[Expr, ...]:
        return () if self.value is None else (self.value,)

    def map_exprs(self, change: ExprMap) -> Stmt:
        if self.value is None or (value := change(self.value)) is self.value:
            return self
        return Let(self.var, value, self.body)

    @property
    def register_bytes(self) -> int:
        return 0 if self.value is None else round_up(self.var.type.size, 4)


class Memory(Enum):
    GRF = "grf"
    SLM = "slm"
    GLOBAL = "global"


@dataclass(slots=True, eq=False, repr=False)
class Alloc(Scope):
    """A buffer of `size` bytes; a kernel argument has size 0."""

    buf: Var
    size: int
    memory: Memory = Memory.GRF
    body: Stmt = EMPTY
    bank_conflict: bool = False
    permutation: tuple[tuple[int, int], ...] = ()  # (logical, physical) registers, for dpasw

    def with_body(self, body: Stmt) -> Alloc:
        return Alloc(self.buf, self.size, self.memory, body, self.bank_conflict, self.permutation)

    def register_bytes(self, grf_size: int) -> int:
        return round_up(self.size, grf_size) if self.memory is Memory.GRF else 0


@dataclass(slots=True, eq=False, repr=False)
class For(Scope):
    """Counts from `init` while below `bound`."""

    var: Var
    init: Expr
    bound: Expr
    body: Stmt = EMPTY
    step: Expr = ONE
    unroll: int = 1

    def with_body(self, body: Stmt) -> For:
        return For(self.var, self.init, self.bound, body, self.step, self.unroll)

    @property
    def exprs(self) -> tuple[Expr, ...]:
        return self.init, self.bound, self.step

    def map_exprs(self, change: ExprMap) -> Stmt:
        init, bound, step = changed = change(self.init), change(self.bound), change(self.step)
        return self if changed == self.exprs else For(self.var, init, bound, self.body, step, self.unroll)


@dataclass(slots=True, eq=False, repr=False)
class While(Scope):
    """Repeats while `cond` holds."""

    cond: Expr
    body: Stmt = EMPTY

    def with_body(self, body: Stmt) -> While:
        return While(self.cond, body)

    @property
    def exprs(self) -> tuple[Expr, ...]:
        return (self.cond,)

    def map_exprs(self, change: ExprMap) -> Stmt:
        return self if (cond := change(self.cond)) is self.cond else While(cond, self.body)


@dataclass(slots=True, eq=False, repr=False)
class Group(Scope):
    """Labels part of a kernel (`compute_loop`, `g2s_load`, `mul`) for the passes to find."""

    label: str
    body: Stmt = EMPTY

    def with_body(self, body: Stmt) -> Group:
        return Group(self.label, body)


@dataclass(slots=True, eq=False, repr=False)
class If(Stmt):
    """A branch that all lanes of a thread take together."""

    cond: Expr
    body: Stmt
    else_body: Stmt = EMPTY

    @property
    def exprs(self) -> tuple[Expr, ...]:
        return (self.cond,)

    @property
    def children(self) -> tuple[Stmt, ...]:
        return self.body, self.else_body

    def map_exprs(self, change: ExprMap) -> Stmt:
        return self if (cond := change(self.cond)) is self.cond else If(cond, self.body, self.else_body)

    def map_children(self, change: StmtMap) -> Stmt:
        body = change(self.body)
        else_body = EMPTY if self.else_body is EMPTY else change(self.else_body)
        return self if body is self.body and else_body is self.else_body else If(self.cond, body, else_body)


@dataclass(slots=True, eq=False, repr=False)
class Store(Stmt):
    """A write to registers. Build it with `store`."""

    buf: Var
    offset: int
    value: Expr
    stride: int | None = None
    mask: Expr | None = None
    fill: bool = False  # zero the lanes that the mask disables

    @property
    def target(self) -> Load:
        return Load(self.value.type, self.buf, self.offset, self.stride)

    @property
    def exprs(self) -> tuple[Expr, ...]:
        return (self.buf, self.value) if self.mask is None else (self.buf, self.value, self.mask)

    def map_exprs(self, change: ExprMap) -> Stmt:
        buf, value = change(self.buf), change(self.value)
        mask = None if self.mask is None else change(self.mask)
        if buf is self.buf and value is self.value and mask is self.mask:
            return self
        return store(buf, self.offset, value, self.stride, mask, self.fill)


def store(
    buf: Expr,
    offset: int,
    value: Operand,
    stride: int | None = None,
    mask: Expr | None = None,
    fill: bool = False,
) -> Stmt:
    """Write `value` at `buf` (which may be `buf[bytes]`) plus `offset` bytes, resolving a constant mask."""
    value = as_expr(value)
    if mask is not None and all_lanes_are(mask, FALSE):
        if not fill:
            return EMPTY
        value, mask = broadcast(retype(ZERO, value.type.base), value.type.lanes), None
    elif mask is not None and all_lanes_are(mask, TRUE):
        mask = None
    target = Load(value.type, buf, offset, stride)
    return Store(target.buf, target.offset, value, target.stride, mask, fill and mask is not None)


@dataclass(slots=True, eq=False, repr=False)
class Call(Stmt):
    """A message, multiply, reorder or builtin."""

    func: Func
    args: tuple[Expr | None, ...] = ()  # None prints as (nil)
    atomic: bool = False  # {Atomic}: issued back to back with the next instruction
    token: int | None = None  # {$3}: its scoreboard token
    forwards: bool = False  # {Fwd}: a dpas that hands its sums straight to the next

    def with_args(self, args: Iterable[Expr | None]) -> Call:
        return Call(self.func, tuple(args), self.atomic, self.token, self.forwards)

    def with_arg(self, index: int, value: Expr | None) -> Call:
        return self.with_args((*self.args[:index], value, *self.args[index + 1 :]))

    def arg(self, index: int) -> Expr:
        """An argument that must be present."""
        if (value := self.args[index]) is None:
            raise ValueError(f"argument {index} of {self} is missing")
        return value

    @property
    def exprs(self) -> tuple[Expr, ...]:
        return tuple([arg for arg in self.args if arg is not None])

    def map_exprs(self, change: ExprMap) -> Stmt:
        args = tuple([None if arg is None else change(arg) for arg in self.args])
        return self if args == self.args else Call(self.func, args, self.atomic, self.token, self.forwards)


def zero_out(buf: Expr, size: int) -> Call:
    return Call(Builtin.ZERO_OUT, (buf, as_expr(size)))


def nest(scopes: Iterable[Scope], body: Stmt) -> Stmt:
    """Wrap `body` in these lets, allocs or loops, the first outermost."""
    for scope in reversed(list(scopes)):
        body = scope.with_body(body)
    return body
