"""Plans for views with strides that are not fixed, as in strided backward by data.

It walks the view in memory order and takes, each time, the largest message that fits.
From `access_builder_t` in jit/ir/send_builder.cpp.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from math import prod
from typing import Final

from gpujit.emit.send.greedy_2d import plan_2d
from gpujit.emit.send.listed import ListedPlan, Message, Operands
from gpujit.emit.send.messages import mask_lanes
from gpujit.emit.send.plan import Access
from gpujit.errors import BadConfig, Declined
from gpujit.hw import Arch, Gpu
from gpujit.ir.expr import FALSE, ZERO, Binary, Const, Expr, Shuffle, broadcast, vector
from gpujit.ir.funcs import Send, SendOp
from gpujit.ir.layout import Layout
from gpujit.ir.ops import Op
from gpujit.ir.ranges import Constraints
from gpujit.ir.types import BYTE, DWORD, HWORD, OWORD, QWORD, Type
from gpujit.repairs import Repair
from gpujit.simplify import max_const_factor, simplify
from gpujit.tensor.masks import element_masks, regroup, vector_mask
from gpujit.tensor.view import View

_BUFFER_ALIGNMENT: Final = 128
_COUNTS: Final[tuple[int, ...]] = (16, 8, 4, 2, 1)


def plan_greedily(access: Access, constraints: Constraints) -> ListedPlan:
    type_ = access.view.type
    if type_.bits < 8:
        raise Declined(f"oneDNN fails to create a kernel that reads {type_} at strides that are not fixed")
    if access.hint and (plan := plan_2d(access, access.hint, constraints)):
        return plan
    memory = _Memory(access.view, constraints)
    dense = access.view.dense_vlayout()
    layouts = [dense]
    if type_.size < 4:  # scattered bytes and words each fill a dword of the payload
        layouts.append(dense.make_strided(4 // type_.size))
    for layout in layouts:
        messages, is_complete = _cover(access, memory, layout)
        if is_complete:
            return ListedPlan(access, messages, layout, layout.size_bytes(access.gpu.grf_size))
    if access.op is SendOp.PREFETCH:
        return ListedPlan(access, messages, dense, 0)
    raise BadConfig(f"no messages can {access.op.value} the view {access.view}")


class _Memory:
    """The view as a string of bytes, in dense runs of equal length."""

    def __init__(self, view: View, constraints: Constraints) -> None:
        self.view, self.constraints = view, constraints
        self.size = view.elems * view.type.size
        self.masks = element_masks(view, constraints)
        tile: dict[str, int] = {}
        for dim, size, stride in view.pseudo_vlayout().blocks:
            if stride != prod(tile.values()):
                break
            tile[dim] = tile.get(dim, 1) * size
        self.run_size = prod(tile.values()) * view.type.size
        self._starts = view.dense_vlayout().tile_starts(tile)
        self._run_address = cache(self._find_run_address)
        self._run_base = cache(self._find_run_base)

    def _find_run_address(self, run: int) -> Expr:
        return simplify(self.view.byte_offset_at(self._starts[run]), self.constraints)

    def _split_constant(self, run: int) -> tuple[Expr, int]:
        match address := self._run_address(run):
            case Binary(Op.ADD, _, Const(constant)):
                return simplify(address - constant), constant
        return simplify(address - 0), 0

    def _find_run_base(self, run: int) -> tuple[Expr, int]:
        """The address, with its constant set apart if the rest is shared with the run before."""
        base, constant = self._split_constant(run)
        if constant and base.key is self._split_constant(max(run - 1, 0))[0].key:
            return base, constant
        return self._run_address(run), 0

    def locate(self, position: int) -> tuple[Expr, int]:
        """An address as a base and a constant; zero past the end."""
        if position >= self.size:
            return ZERO, 0
        run, within = divmod(position, self.run_size)
        base, constant = self._run_base(run)
        return base, constant + within

    def alignment(self, position: int) -> int:
        run, within = divmod(position, self.run_size)
        factor = max_const_factor(self._run_address(run), self.constraints)
        address = (factor & -factor or _BUFFER_ALIGNMENT) + within
        return address & -address

    def is_dense(self, position: int, size: int) -> bool:
        return position % self.run_size + size <= self.run_size

    def mask_lanes(self, send: Send, position: int) -> list[Expr] | None:
        """The mask of each lane of a message at `position`, if its lanes are fine enough."""
        type_size = self.view.type.size
        count = send.access_size // type_size
        masks = self.masks[position // type_size :][:count]
        masks += [FALSE] * (count - len(masks))
        units = regroup(masks, type_size, 4 if send.is_block and not send.lsc else send.type.size)
        lanes = mask_lanes(send)
        return units[:lanes] if units and units[lanes:] == units[:-lanes] else None


@cache
def _candidates(gpu: Gpu, op: SendOp, type_: Type, fill: bool, cache_hint: str) -> list[Send]:
    """The messages to try: blocks before scattered, larger before smaller, then the least aligned first."""
    is_new = gpu.arch >= Arch.XEHPC
    owords = [OWORD.x(n) for n in _COUNTS[1:]]
    hwords = [HWORD.x(n) for n in _COUNTS if n <= gpu.grf_size // 4]
    slots, blocks = [BYTE.x(4), BYTE.x(2), BYTE, QWORD], [t for t in hwords if t.size > 128] + owords
    counts = _COUNTS
    if op is SendOp.PREFETCH:
        slots, blocks = [], [t for t in hwords if t.lanes <= 8]
    elif op is SendOp.STORE:
        blocks = [t for t in blocks if t.size % gpu.grf_size == 0] if is_new else owords
    elif op is not SendOp.LOAD:
        slots, blocks = [t for t in (DWORD, QWORD) if t.size == type_.size], []
        counts = _COUNTS if is_new else _COUNTS[1:]
    shapes = [(slot, count) for slot in slots for count in counts]
    shapes.sort(key=lambda shape: (-shape[0].size * shape[1], shape[0].bits))
    shapes = [(block, 1) for block in blocks] + shapes
    return [Send(op, slot, count, lsc=is_new, fill=fill, cache_hint=cache_hint) for slot, count in shapes]


def _cover(access: Access, memory: _Memory, layout: Layout) -> tuple[list[Message], bool]:
    """The messages for this payload layout, and whether they reach the end of the view."""
    type_size, grf_size = layout.type.size, access.gpu.grf_size
    stride = layout.blocks[0].stride if layout.blocks else 0
    sends = [
        send
        for send in _candidates(access.gpu, access.op, layout.type, access.fill, access.cache_hint)
        if _matches_stride(send, stride, type_size) and send.access_size % type_size == 0
    ]
    capacity = layout.size_bytes(grf_size)
    messages: list[Message] = []
    position = 0
    while position < memory.size:
        reg = position * stride
        for send in _reachable(sends, memory, position):
            end = position + send.access_size
            if access.op is SendOp.PREFETCH:
                lanes = memory.mask_lanes(send, position)
                break  # one that cannot be masked is left out
            if reg + send.payload_size(grf_size) > capacity or (
                end < memory.size and end * stride % grf_size
            ):
                continue
            if lanes := memory.mask_lanes(send, position):
                break
        else:
            return messages, False
        if lanes:
            messages.append(Message(send, reg, partial(_operands, access.gpu, memory, send, position, lanes)))
        position = end
    return messages, True


def _matches_stride(send: Send, stride: int, type_size: int) -> bool:
    """A slot must hold exactly one element unless payload and layout are both dense."""
    if stride == 1 and send.slot_stride == send.type.size:
        return True
    return send.type.size == type_size and (stride == 0 or send.slot_stride == stride * type_size)


def _reachable(sends: list[Send], memory: _Memory, position: int) -> Iterator[Send]:
    """The messages whose slots are each contiguous and aligned. Slots past the end will be masked."""
    for send in sends:
        slots = range(position, min(position + send.access_size, memory.size), send.type.size)
        # A reproduced fault: XeLP's scattered qwords need their alignment too.
        must_align = send.is_block or (send.type.base is QWORD and Repair.ALIGN_SCATTERED_QWORDS.is_on)
        if all(
            memory.is_dense(slot, send.type.size)
            and (not must_align or memory.alignment(slot) >= send.type.base.size)
            for slot in slots
        ):
            yield send


def _operands(gpu: Gpu, memory: _Memory, send: Send, position: int, lanes: list[Expr]) -> Operands:
    slots = [memory.locate(position + i * send.type.size) for i in range(send.slots)]
    first, first_constant = slots[0]
    if send.slots > 1 and all(base.key is first.key for base, _ in slots):
        steps = vector([constant - first_constant for _, constant in slots])
        where = broadcast(first, send.slots) + broadcast(first_constant, send.slots) + steps
    else:
        where = vector([base + constant for base, constant in slots])
    mask = vector_mask(lanes)
    if send.is_block and gpu.arch is Arch.XEHPG and (uniform := _as_scalar(mask)) is not None:
        return Operands(replace(send, lsc=True), where, uniform)
    return Operands(send, where, mask)


def _as_scalar(mask: Expr) -> Expr | None:
    """What every lane holds, if they are all alike."""
    if mask.type.lanes == 1:
        return mask
    if isinstance(mask, Binary):
        a, b = _as_scalar(mask.a), _as_scalar(mask.b)
        return None if a is None or b is None else Binary(mask.op, a, b)
    return mask.children[0] if isinstance(mask, Shuffle) and mask.is_broadcast else None
