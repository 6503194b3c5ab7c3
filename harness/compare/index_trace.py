"""Runs only the index arithmetic of a kernel, on many threads at once. Data stays symbolic."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Final, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpujit.arith import round_up
from gpujit.ir.expr import (
    TRUE,
    Binary,
    Bool,
    Cast,
    Expr,
    Int,
    Load,
    Neg,
    Select,
    Shuffle,
    Ternary,
    Var,
    all_lanes_are,
    base_of,
    offset_of,
)
from gpujit.ir.funcs import MASK, WHERE, Send
from gpujit.ir.ops import SCALAR_OPS, Op
from gpujit.ir.printer import format_expr, format_func
from gpujit.ir.stmt import EMPTY, Alloc, Call, For, If, Let, Memory, Stmt, Store, While
from gpujit.ir.traverse import find, walk
from gpujit.ir.types import POINTER, U32, U64, Type

Lanes: TypeAlias = NDArray[np.int64]  # [thread, lane]; either axis may be 1
Event: TypeAlias = tuple[Stmt, list[Lanes]]

_OPS: Final[dict[Op, Callable[[Any, Any], Any]]] = {
    **SCALAR_OPS,
    Op.MIN: np.minimum,
    Op.MAX: np.maximum,
    Op.PRELU: lambda a, b: np.where(a > 0, a, a * b),
}
_MAX_BUFFER_BYTES: Final = 1 << 16


class IndexTrace:
    def __init__(self, body: Stmt, threads: Mapping[str, Lanes]) -> None:
        self.body, self.threads = body, threads
        self.count = max((len(column) for column in threads.values()), default=1)
        self.values: dict[Expr, Lanes] = {}
        self.registers: dict[Var, NDArray[np.uint8]] = {}
        self.data = _data_variables(body)
        self.names: dict[Expr, str] = {}  # of data, which the two kernels may name differently
        self.sizes = {alloc.buf: alloc.size for alloc in find(body, Alloc)}
        self.described: dict[Stmt, tuple[str, list[Expr]]] = {}
        for stmt in walk(body):
            if isinstance(stmt, Alloc) and stmt.memory is Memory.GLOBAL:
                self.names[stmt.buf] = stmt.buf.name
                self.values[stmt.buf] = np.array([[(hash(stmt.buf.name) % 4096 + 1) << 44]])
            elif isinstance(stmt, (Alloc, Let)) and (var := _bound(stmt)) in self.data:
                self.names[var] = f"data{len(self.names)}"

    def outline(self) -> Iterator[tuple[str, Stmt]]:
        """The statements that matter, each under a label with `_` for every piece of index arithmetic."""
        arguments = [alloc for alloc in find(self.body, Alloc) if alloc.memory is Memory.GLOBAL]
        yield from ((alloc.buf.name, alloc) for alloc in sorted(arguments, key=lambda alloc: alloc.buf.name))
        pending: list[Stmt | None] = [self.body]  # None closes a block
        while pending:
            if (stmt := pending.pop()) is None:
                yield "}", EMPTY
                continue
            if label := self._describe(stmt)[0]:
                yield label, stmt
            for child in stmt.children[::-1]:
                pending += [None, child] if isinstance(stmt, (For, While, If)) else [child]

    def _describe(self, stmt: Stmt) -> tuple[str, list[Expr]]:
        """A label, empty for pure index arithmetic, and the expressions that fill its `_`s."""
        if (known := self.described.get(stmt)) is not None:
            return known
        holes: list[Expr] = []

        def shape(expr: Expr | None) -> str:
            if expr is None or all_lanes_are(expr, TRUE):
                return "(nil)"
            if expr in self.names:
                return self.names[expr]
            if expr.type is not POINTER and self._is_index(expr):
                holes.append(expr)
                return "_"
            if not expr.children:
                return format_expr(expr)
            facts = [getattr(expr, name, None) for name in ("op", "saturate", "indices", "stride")]
            facts += [expr.offset] if isinstance(expr, Load) else []
            head = "".join(f" {fact}" for fact in facts if fact is not None)
            return f"({type(expr).__name__} {expr.type}{head} {' '.join(map(shape, expr.children))})"

        label = ""
        match stmt:
            case Call(func, args):
                header = WHERE if isinstance(func, Send) else None
                shapes = ["header" if i == header else shape(arg) for i, arg in enumerate(args)]
                label = "{}({}){}".format(format_func(func)[0], ", ".join(shapes), format_func(func)[1])
            case Store() if stmt.buf in self.data:
                label = (
                    f"{shape(stmt.target)} = {shape(stmt.value)}, mask {shape(stmt.mask)}, fill {stmt.fill}"
                )
            case Store(buf) if _end_of(stmt.target) > round_up(self.sizes.get(buf, 0), 32):
                label = f"overrun {stmt.target}"  # it clobbers another buffer, which is no mere spelling
            case Let(var, Expr() as value) if var in self.data:
                label = f"{shape(var)} = {shape(value)}"
            case Alloc(buf, size, memory) if buf in self.data and memory is not Memory.GLOBAL:
                label = f"alloc {shape(buf)}[{size}] {memory.value} {stmt.permutation}"
            case For() | While() | If():
                has_else = stmt.children[1:] not in ((), (EMPTY,))
                label = type(stmt).__name__.lower() + (" else" if has_else else "")
        known = self.described[stmt] = label, holes
        return known

    def _is_index(self, expr: Expr) -> bool:
        if expr.type.is_float or not self.data.isdisjoint(expr.variables):
            return False
        return all(self._is_index(child) for child in expr.children)

    def events(self) -> Iterator[Event]:
        """What each executed statement is given. Threads that skip it show zeros."""
        return self._run(self.body, np.ones((self.count, 1), np.int64))

    def _run(self, root: Stmt, active: Lanes) -> Iterator[Event]:
        pending = [root]
        while pending:
            label, holes = self._describe(stmt := pending.pop())
            match stmt:
                case If(cond, body, else_body):
                    taken = active * self.evaluate(cond)[:, :1]
                    yield stmt, [taken]
                    for branch, threads in ((body, taken), (else_body, active - taken)):
                        if threads.any():
                            yield from self._run(branch, threads)
                    continue
                case For() | While():
                    yield from self._loop(stmt, active)
                    continue
                case Let(var, value) if var not in self.data:
                    self.values[var] = self.threads[var.name] if value is None else self.evaluate(value)
                case Alloc(buf, size, Memory.GRF) if buf not in self.data:
                    self.registers[buf] = np.zeros((self.count, min(size, _MAX_BUFFER_BYTES) + 64), np.uint8)
                case Store() if not label:
                    self._store(stmt, active)
                case _ if label:
                    values = [active * self.evaluate(hole) for hole in holes]
                    if isinstance(stmt, Call) and isinstance(stmt.func, Send):
                        values.append(active * self._addresses(stmt, stmt.func))
                    yield stmt, values
            pending += stmt.children[::-1]

    def _loop(self, loop: For | While, active: Lanes) -> Iterator[Event]:
        if isinstance(loop, For):
            self.values[loop.var] = self.evaluate(loop.init)
        cond = loop.var < loop.bound if isinstance(loop, For) else loop.cond
        while True:
            active = active * self.evaluate(cond)[:, :1]
            yield loop, [active]
            if not active.any():
                return
            yield from self._run(loop.body, active)
            if isinstance(loop, For):
                self.values[loop.var] = self.values[loop.var] + self.evaluate(loop.step)

    def _addresses(self, call: Call, send: Send) -> Lanes:
        """The header's contents, with zeros for disabled slots, which may hold anything."""
        header = call.arg(WHERE)
        if send.block_2d:
            fields = Load(U32.x(8), header)
        elif send.slm and send.is_block and not send.lsc:
            fields = Load(U32, base_of(header), offset_of(header) + 8)
        else:
            fields = Load((U32 if send.slm else U64).x(send.slots), header)
        mask = call.args[MASK]
        enabled = np.ones((1, 1), np.int64) if mask is None else self.evaluate(mask)
        if send.is_scattered:
            return self.evaluate(fields) * enabled * (send.slot_mask >> np.arange(send.slots) & 1)
        return self.evaluate(fields) * enabled.any(axis=1, keepdims=True)

    def _view(self, place: Load) -> NDArray[np.integer]:
        size, registers = place.type.base.size, self.registers[place.buf]
        dtype = np.dtype(f"{'i' if place.type.is_signed or size == 8 else 'u'}{size}")
        strides = registers.strides[0], place.stride or size
        return np.ndarray((self.count, place.type.lanes), dtype, registers.data, place.offset, strides)

    def _store(self, store: Store, active: Lanes) -> None:
        view, value = self._view(store.target), self.evaluate(store.value)
        if store.mask is not None:
            value = np.where(self.evaluate(store.mask), value, 0 if store.fill else view)
        view[...] = np.where(active, value, view)

    def evaluate(self, expr: Expr) -> Lanes:
        value = self.evaluate
        match expr:
            case Var():
                return self.values[expr]
            case Int(number) | Bool(number):
                return np.array([[number]], np.int64)
            case Load():
                return self._view(expr).astype(np.int64)
            case Binary(op, a, b):
                with np.errstate(divide="ignore"):
                    result = _OPS[op](value(a), value(b))
            case Shuffle(children, indices):
                columns = np.broadcast_arrays(*map(value, children))
                result = np.concatenate(columns, axis=1)[:, indices]
            case Cast(type_, a) if expr.packs_mask:
                bits = np.arange(max(type_.lanes, a.type.lanes))
                result = value(a) >> bits & 1 if type_.is_bool else (value(a) << bits).sum(1, keepdims=True)
            case Cast(type_, a, saturate):
                result = value(a).clip(type_.min, min(type_.max, 2**63 - 1)) if saturate else value(a)
            case Neg(a):
                result = 1 - value(a) if a.type.is_bool else -value(a)
            case Select(cond, a, b):
                result = np.where(value(cond), value(a), value(b))
            case Ternary(Op.IDIV | Op.IMOD as op, a, b):
                result = _OPS[Op.DIV if op is Op.IDIV else Op.MOD](value(a), np.maximum(value(b), 1))
            case Ternary(op, a, b, c):
                result = value(a) + (value(b) * value(c) if op is Op.MAD else value(b) + value(c))
            case _:
                raise ValueError(f"{expr} is not index arithmetic")
        return _wrapped(result, expr.type)


def _wrapped(values: NDArray[np.generic], type_: Type) -> Lanes:
    if type_.is_bool:
        return (values != 0).astype(np.int64)
    if type_.bits < 64:
        values = values.astype(f"{'i' if type_.is_signed else 'u'}{type_.bits // 8}")
    return values.astype(np.int64)


def _end_of(place: Load) -> int:
    size = place.type.base.size
    return place.offset + (place.type.lanes - 1) * (place.stride or size) + size


def _bound(stmt: Alloc | Let) -> Var:
    return stmt.buf if isinstance(stmt, Alloc) else stmt.var


def _data_variables(body: Stmt) -> set[Var]:
    """Buffers that calls read or write, headers apart, and whatever is computed from them or is float."""
    data: set[Var] = set()
    for call in find(body, Call):
        for index, arg in enumerate(call.args):
            if (
                arg is not None
                and arg.type is POINTER
                and not (isinstance(call.func, Send) and index == WHERE)
            ):
                data.add(base_of(arg))
    data -= {alloc.buf for alloc in find(body, Alloc) if alloc.memory is Memory.GLOBAL}
    flows = [(let.var, let.var.type, let.exprs) for let in find(body, Let)]
    flows += [(store.buf, store.value.type, store.exprs) for store in find(body, Store)]
    while more := {
        var
        for var, type_, exprs in flows
        if var not in data and (type_.is_float or any(not data.isdisjoint(e.variables) for e in exprs))
    }:
        data |= more
    return data
