"""A plan made of patterns of messages and their repeats: its statement, its subtiles and its text.

From `fast_send_plan_t` and `send_group_t` in jit/ir/send_plan.cpp.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, reduce
from operator import and_
from typing import Final, NamedTuple

from gpujit.emit.reorder import reorder_stmt
from gpujit.emit.send.bounds import Bound, spread
from gpujit.emit.send.messages import block_messages, mask_lanes
from gpujit.emit.send.plan import Access, SendPlan, stays_in_subtile, subtile_of
from gpujit.emit.send.surface import Surface
from gpujit.hw import Arch
from gpujit.ir.expr import FALSE, ZERO, Binary, Expr, Shuffle, broadcast, vector
from gpujit.ir.funcs import MASK, Send, SendOp
from gpujit.ir.layout import Layout
from gpujit.ir.stmt import Call, Stmt, seq
from gpujit.simplify import propagate_shuffle, simplify

_LEGACY_BLOCK: Final = 32  # bytes; two of them use up the 16 dword lanes of a mask


class Repeat(NamedTuple):
    """Where a pattern is repeated, in steps from the view's start."""

    address: int
    reg: int
    masks: tuple[int, ...]  # one for each bound
    x: int = 0
    y: int = 0


class Pattern(NamedTuple):
    sends: list[Send]
    addresses: list[int]  # a step for each slot
    masks: list[tuple[int, ...]]
    repeats: list[Repeat]

    @property
    def size(self) -> int:
        return sum([send.access_size for send in self.sends])


class PatternPlan(SendPlan):
    def __init__(
        self,
        access: Access,
        patterns: list[Pattern],
        bounds: list[Bound],
        tested: list[Bound],
        message_layout: Layout,
        size: int,
        surface: Surface | None = None,
    ) -> None:
        """`tested` are the `bounds` that a 2D message does not check by itself."""
        self.access, self.patterns, self.bounds, self.tested = access, patterns, bounds, tested
        self.surface = surface
        self.is_2d = surface is not None
        self.is_scattered = patterns[0].sends[0].is_scattered
        self.hint = access.hint if surface else None
        self.full_size = 0 if access.op is SendOp.PREFETCH else size
        self.message_layout = self.reg_layout = message_layout
        if self.is_scattered and access.op in (SendOp.LOAD, SendOp.STORE):
            self.reg_layout = _spread_over_dwords(message_layout)

    @cached_property
    def _origin(self) -> tuple[Expr, Expr, Expr]:
        """The byte offset, x and y of the view's start."""
        view = self.access.view
        if self.surface:
            address, x, y = self.surface.origin(view)
            return simplify(address), x, y
        return simplify(view.pseudo_vlayout(init_offset=True).byte_offset_at({})), ZERO, ZERO

    def message_counts(self) -> Iterable[tuple[Send, int]]:
        return [(send, len(pattern.repeats)) for pattern in self.patterns for send in pattern.sends]

    @property
    def _is_one_block(self) -> bool:
        return len(self.patterns) == 1 and len(self.patterns[0].repeats) == 1

    def _splits_at(self, starts: list[int]) -> bool:
        if self.is_2d or self.is_scattered:
            return False
        if self._is_one_block:
            return self.patterns[0].size % (len(starts) * self.access.gpu.grf_size) == 0
        return all(
            stays_in_subtile(starts, repeat.reg, pattern.size)
            for pattern in self.patterns
            for repeat in pattern.repeats
        )

    def _subtile(self, index: int) -> list[Pattern]:
        if self.split_factor == 1:
            return self.patterns
        if self._is_one_block:
            size = self.patterns[0].size // self.split_factor
            return [
                self.patterns[0]._replace(sends=block_messages(self.access, size), addresses=[index * size])
            ]
        starts = self.subtile_starts(self.split_factor)
        return [
            pattern._replace(
                repeats=[
                    repeat._replace(reg=repeat.reg - starts[index])
                    for repeat in pattern.repeats
                    if subtile_of(starts, repeat.reg) == index
                ]
            )
            for pattern in self.patterns
        ]

    def stmt(
        self, mem_buf: Expr, reg_buf: Expr | None, subtile: int = 0, pattern: Expr | None = None
    ) -> Stmt:
        access = self.access
        may_pair = (
            access.try_legacy and access.gpu.arch < Arch.XEHPC and self.tested and not self.is_scattered
        )
        calls: list[Stmt] = []
        for part in self._subtile(subtile):
            placed = self._calls(part, mem_buf, reg_buf, pattern)
            calls += _pair_small_blocks(placed) if may_pair else [call for call, _, _ in placed]
        if reg_buf is not None and self.reg_layout != self.message_layout:
            if access.op is SendOp.LOAD:
                calls.append(reorder_stmt(self.message_layout, self.reg_layout, reg_buf, reg_buf))
            else:
                calls.insert(0, reorder_stmt(self.reg_layout, self.message_layout, reg_buf, reg_buf))
        return seq(calls)

    def _calls(
        self, pattern: Pattern, mem_buf: Expr, reg_buf: Expr | None, fill: Expr | None
    ) -> Iterator[tuple[Call, int, int]]:
        """The messages of every repeat, each with its byte offsets in memory and in registers."""
        origin, origin_x, origin_y = self._origin
        first = spread(origin, pattern.addresses)
        grf_size, slots = self.access.gpu.grf_size, len(pattern.addresses)
        corners = self.surface.corners() if self.surface else None
        masks: dict[tuple[int, ...], list[Expr | None]] = {}
        for repeat in pattern.repeats:
            if repeat.masks not in masks:
                masks[repeat.masks] = self._masks(pattern, repeat.masks)
            address = first + broadcast(repeat.address, slots) if repeat.address else first
            byte = slot = 0
            reg = repeat.reg
            for i, (send, mask) in enumerate(zip(pattern.sends, masks[repeat.masks], strict=True)):
                where, x, y = address, None, None
                if corners:
                    x = _moved(origin_x, repeat.x, corners[i][0])
                    y = _moved(origin_y, repeat.y, corners[i][1])
                else:
                    where = _lanes(address, slot, send.slots) if self.is_scattered else address + byte
                regs = None if reg_buf is None else reg_buf[reg]
                yield Call(send, (mem_buf, where, regs, mask, x, y, fill)), repeat.address + byte, reg
                byte += send.access_size
                slot += send.slots
                reg += send.payload_size(grf_size)

    def _masks(self, pattern: Pattern, steps: tuple[int, ...]) -> list[Expr | None]:
        """The mask of each message of one repeat."""
        if not self.tested:
            return [None] * len(pattern.sends)
        tests = [
            bound.test([slot[i] + steps[i] for slot in pattern.masks]) for i, bound in enumerate(self.tested)
        ]
        mask = reduce(and_, tests)
        if not self.is_scattered:
            return [broadcast(mask, mask_lanes(send)) for send in pattern.sends]
        return [_lanes(mask, i * pattern.sends[0].slots, send.slots) for i, send in enumerate(pattern.sends)]

    def describe(self, tag: str) -> str:
        address, x, y = self._origin
        lines = [f"base = {address}"]
        if self.is_2d:
            lines += f"x = {x}", f"y = {y}"
        lines.append(f"layout = {self.reg_layout} (size = {self.full_size})")
        lines = [f"  {line}" for line in lines]
        if self.split_factor != 1:
            lines.append(f" split_factor = {self.split_factor}")
        lines += [f"  {line}" for bound in self.bounds for line in bound.describe()]
        lines += [f"  {line}" for pattern in self.patterns for line in self._describe_pattern(pattern)]
        return "\n".join([f"{tag}:", *lines])

    def _describe_pattern(self, pattern: Pattern) -> Iterator[str]:
        send = pattern.sends[0]
        if block := send.block_2d:
            name = f"send_2d.{block.count}x{block.height}x{block.width}"
            name += ".v" if block.vnni else ""
            name += ".t" if block.transpose else ""
        elif send.is_block:
            name = f"send.b{pattern.size}"
        else:
            name = f"send.b{send.type.size}x{len(pattern.addresses)}"
        yield f"{name}{'' if send.fill else '.nofill'}({pattern.addresses})"
        if self.tested:
            yield f"  mask_base: {[list(steps) for steps in pattern.masks]}"
        for i, repeat in enumerate(pattern.repeats):
            mask = f" mask: {list(repeat.masks)}" if self.tested else ""
            corner = f" x = {repeat.x} y = {repeat.y}" if block else ""
            yield f"   #{i} mem[{repeat.address}] reg[{repeat.reg}]{mask}{corner}"


def _spread_over_dwords(layout: Layout) -> Layout:
    """Space out the bytes that share a slot's dword, which gives later instructions a uniform stride."""
    if layout.type.size > 1 or len(layout.blocks) < 2:
        return layout
    (first, second, *rest), per_dword = layout.blocks, 32 // layout.type.bits
    if first.stride > 1 or first.size >= per_dword or second.stride < per_dword:
        return layout
    return layout.with_blocks([first._replace(stride=per_dword // first.size), second, *rest])


def _moved(value: Expr, *steps: int) -> Expr:
    for step in steps:
        if step:
            value += step
    return value


def _lanes(expr: Expr, begin: int, count: int) -> Expr:
    """Some lanes of a vector expression. Those past its end are zero, or false."""
    lanes = expr.type.lanes
    if begin == 0 and count == lanes:
        return expr
    if isinstance(expr, Binary):
        return Binary(expr.op, _lanes(expr.a, begin, count), _lanes(expr.b, begin, count))
    assert isinstance(expr, Shuffle), f"{expr} is not a vector of addresses or masks"
    if expr.is_broadcast:
        return broadcast(expr.children[0], count)
    if begin + count <= lanes:
        return expr.slice(begin, begin + count)
    return vector(expr.lanes[begin:] + [FALSE if expr.type.is_bool else ZERO] * (begin + count - lanes))


def _pair_small_blocks(placed: Iterable[tuple[Call, int, int]]) -> list[Stmt]:
    """Join adjacent one-register blocks into a non-LSC message, which can mask each dword apart."""
    calls: list[Stmt] = []
    waiting: tuple[Call, int, int] | None = None
    for call, address, reg in placed:
        send = call.func
        assert isinstance(send, Send)
        if waiting and waiting[0].func == send and waiting[1:] == (address, reg):
            masks = [_lanes(half.arg(MASK), 0, 1) for half in (waiting[0], call)]
            mask = propagate_shuffle(vector([half for half in masks for _ in range(_LEGACY_BLOCK // 4)]))
            doubled = replace(send, type=send.type.x(2 * send.type.lanes), lsc=False)
            calls[-1] = Call(doubled, waiting[0].args).with_arg(MASK, mask)
            waiting = None
        else:
            calls.append(call)
            is_small = send.access_size <= _LEGACY_BLOCK
            waiting = (call, address + _LEGACY_BLOCK, reg + _LEGACY_BLOCK) if is_small else None
    return calls
