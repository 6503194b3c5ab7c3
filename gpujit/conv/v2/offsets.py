"""The offset scope: addresses and masks that are set once before a loop nest and advanced within it.

Each offset is split into its value in the first iteration and what each loop adds. Offsets are shared
in four ways: equal increments share a variable, equal masks share a buffer, a constant mask needs none,
and a header that is a shift of another is computed from it just before its message.

In oneDNN: `offset_scope_t`, `offset_ctx_t` (jit/ir/v2/builder.hpp).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import and_
from typing import Final, NamedTuple

from gpujit.conv.buffers import Buffers
from gpujit.conv.v2.linear import to_linear
from gpujit.conv.v2.sends import Message, SendPlan, SlotMask, Surface
from gpujit.ir.context import Context
from gpujit.ir.expr import ZERO, Const, Expr, Int, Load, Shuffle, Var, broadcast, cast, vector
from gpujit.ir.funcs import Block2d
from gpujit.ir.stmt import EMPTY, Let, Stmt, seq, store
from gpujit.ir.types import S32, U64, Type
from gpujit.simplify import simplify

_WIDTH, _HEIGHT, _PITCH, _X, _Y, _BLOCK = range(8, 32, 4)  # bytes into a 2D header
_ADDRESS_SIZE: Final = U64.size


class Loop(NamedTuple):
    var: Var
    first: Expr
    bound: Expr


@dataclass(slots=True)
class Storage:
    """The buffers of one kernel, and the values that it computes once at its start."""

    context: Context
    buffers: Buffers = field(default_factory=Buffers)
    invariants: dict[Expr, Let] = field(default_factory=dict)  # by key

    def temporary(self, prefix: str, size: int) -> Var:
        return self.buffers.get(self.context.new_name(prefix), size)

    def named(self, name: str, size: int) -> Var:
        """As in oneDNN, the second request for a name often gets the buffer that the first did."""
        return self.temporary(name, size) if name in self.buffers else self.buffers.get(name, size)

    def hoisted(self, value: Expr) -> Expr:
        if not value.children:
            return value
        if value.key not in self.invariants:
            self.invariants[value.key] = Let(self.context.new_var(), value)
        return self.invariants[value.key].var


class _Progression(NamedTuple):
    start: Expr
    increments: tuple[Expr, ...]  # after an iteration of each loop, undoing what the loop inside it added


class Offsets:
    """The offsets of one run through `loops`, innermost first. Prefetches run ahead, so have their own."""

    def __init__(self, storage: Storage, loops: Sequence[Loop] = ()) -> None:
        self.storage, self.loops = storage, loops
        self._setup: list[Stmt] = []
        self._advances: list[list[Stmt]] = [[] for _ in loops]
        self._progressions: dict[Expr, _Progression] = {}
        self._masks: dict[tuple[object, ...], Expr] = {}
        self._headers: dict[tuple[object, ...], Var] = {}  # those of one address, for others to start from

    def setup(self) -> Stmt:
        return seq(self._setup)

    def advance(self, loop: int) -> Stmt:
        return seq(self._advances[loop])

    def header(self, plan: SendPlan, memory: Var, message: Message) -> tuple[Var, Stmt]:
        """The header of `message`, and what must come just before it."""
        start, increments = self._progression(plan.base)
        start = cast(memory, U64) + start
        slots = plan.send.slots
        size = max(slots * _ADDRESS_SIZE, self.storage.context.grf_size)
        header = self.storage.temporary("h", size)
        if slots == 1:
            anchor = self._headers.setdefault((start.key, *increments), header)
            if anchor is not header and message.shift is not ZERO:
                return header, store(header, 0, Load(U64, anchor) + message.shift)
        self._keep(header, U64.x(slots), start + message.shift, vector(plan.slot_shifts), increments)
        if plan.surface and plan.send.block_2d:
            self._describe(header, plan.surface, plan.send.block_2d, plan.send.type.size, message)
        return header, EMPTY

    def _describe(self, header: Var, surface: Surface, block: Block2d, size: int, message: Message) -> None:
        for at, position, dim in ((_X, surface.x, surface.x_dim), (_Y, surface.y, surface.y_dim)):
            start, increments = self._progression(position)
            self._keep(header[at], S32, ZERO + start + message.coord[dim], ZERO, increments)
        hoisted = self.storage.hoisted
        fields = {
            _WIDTH: hoisted(surface.width) * size - 1,
            _HEIGHT: hoisted(surface.height) - 1,
            _PITCH: hoisted(surface.pitch) * size - 1,
            _BLOCK: Int((block.count - 1 << 16) + (block.height - 1 << 8) + block.width - 1),
        }
        for at, value in fields.items():
            self._keep(header[at], S32, value + 0, ZERO, ())

    def mask(self, plan: SendPlan, message: Message) -> Expr | None:
        conditions = []
        for found in plan.masks:
            lanes = len(found.slot_shifts)
            position = self._position(
                found, message.mask_shifts[found.number] if message.mask_shifts else ZERO
            )
            conditions.append(position < broadcast(self.storage.hoisted(found.mask.bound), lanes))
            if found.mask.indexing.may_be_negative:
                conditions.append(position >= broadcast(0, lanes))
        return reduce(and_, conditions) if conditions else None

    def _position(self, found: SlotMask, shift: Expr) -> Expr:
        start, increments = self._progression(found.mask.start)
        start = ZERO + start
        lanes, per_slot = len(found.slot_shifts), vector(found.slot_shifts)
        if type(per_slot) is Shuffle and per_slot.is_broadcast:
            per_slot = per_slot[0]
        key = (start.key, shift.key, per_slot.key, lanes, *increments)
        if (position := self._masks.get(key)) is None:
            position = start
            if not isinstance(start, Const) or any(x is not ZERO for x in (shift, per_slot, *increments)):
                type_ = S32.x(per_slot.type.lanes)
                buf = self.storage.temporary("m", type_.size)
                self._keep(buf, type_, start + shift, per_slot, increments)
                position = Load(type_, buf)
            position = self._masks[key] = position if position.type.lanes > 1 else broadcast(position, lanes)
        return position

    def _keep(self, at: Expr, type_: Type, start: Expr, per_slot: Expr, increments: Sequence[Expr]) -> None:
        self._setup.append(store(at, 0, _as_type(broadcast(start, type_.lanes) + per_slot, type_)))
        for advances, increment in zip(self._advances, increments, strict=False):
            if increment is not ZERO:
                advances.append(
                    store(at, 0, _as_type(Load(type_, at) + broadcast(increment, type_.lanes), type_))
                )

    def _progression(self, offset: Expr) -> _Progression:
        if (known := self._progressions.get(offset)) is None:
            form, hoisted = to_linear(offset), self.storage.hoisted
            skipped: Expr = ZERO
            inner_total: Expr = ZERO
            increments = []
            for loop in self.loops:
                form, step = form.without(loop.var)
                if loop.first is not ZERO:
                    skipped += loop.first * step
                increments.append(hoisted(simplify(step - inner_total)))
                if loop is not self.loops[-1]:
                    inner_total = hoisted(step * loop.bound)
            known = self._progressions[offset] = _Progression(form.to_expr() + skipped, tuple(increments))
        return known


def _as_type(value: Expr, type_: Type) -> Expr:
    return value if value.type is type_ else cast(value, type_)
