"""Send plans: the messages that move a view, each as a shift from the first, and the register layout.

In oneDNN: `send_plan_builder_t` (jit/ir/v2/send.hpp).
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod
from operator import add
from typing import Final, NamedTuple

from gpujit.arith import is_pow2, round_up, round_up_pow2
from gpujit.conv.v2.linear import Linear, combine, operands, to_linear
from gpujit.conv.v2.registers import extended, merged
from gpujit.conv.v2.requirements import Requirements
from gpujit.conv.v2.tensors import Run
from gpujit.conv.v2.view import Mask, Plane, View
from gpujit.emit.send.block_2d import (
    MAX_SURFACE,
    MIN_SURFACE_WIDTH,
    DpasOperand,
    Hint2d,
    block_counts,
    fit_block,
    x_alignment,
)
from gpujit.errors import BadConfig
from gpujit.hw import Gpu
from gpujit.ir.expr import ONE, ZERO, Expr, Int, Var
from gpujit.ir.funcs import Block2d, Send, SendOp
from gpujit.ir.layout import Block, Layout, Tile
from gpujit.ir.ops import Op
from gpujit.ir.types import OWORD, Type
from gpujit.simplify import simplify_rewrite

# Limits of the hardware on one message. Sizes are bytes.
_MAX_SLOTS: Final = 32
_MAX_SLOT_SIZE: Final = 8
_MAX_PAYLOAD: Final = 512
_BLOCK_ALIGNMENT: Final = 8


class SlotMask(NamedTuple):
    number: int  # among the view's masks
    mask: Mask
    slot_shifts: tuple[Expr, ...]


class Message(NamedTuple):
    coord: Tile  # within the view
    shift: Expr = ZERO  # in bytes; a 2D message moves by `coord` instead
    mask_shifts: Sequence[Expr] = ()  # for each of the view's masks


class Surface(NamedTuple):
    """Sizes are in elements."""

    x_dim: str
    y_dim: str
    x: Expr
    y: Expr
    width: Expr
    height: Expr
    pitch: Expr


@dataclass(frozen=True, slots=True)
class SendPlan:
    send: Send
    base: Expr  # in bytes
    masks: tuple[SlotMask, ...]
    messages: tuple[Message, ...]
    message_tile: Tile
    layout: Layout  # of all the messages in registers
    slot_shifts: tuple[Expr, ...] = (ZERO,)
    surface: Surface | None = None

    def register_bytes(self, grf_size: int) -> int:
        header = round_up(8 * self.send.slots, grf_size)
        return self.layout.size_bytes(grf_size) + len(self.messages) * header


class _Prefix(NamedTuple):
    """The first elements of a view: some whole blocks, and perhaps part of the next."""

    runs: tuple[Run, ...]
    elems: int


def _prefixes(runs: tuple[Run, ...]) -> Iterator[_Prefix]:
    """From the smallest up, after the one that is a single element."""
    inside = 1
    for i, run in enumerate(runs):
        for size in range(2, run.size + 1):
            if run.size % size == 0:
                yield _Prefix((*runs[:i], run._replace(size=size)), inside * size)
        inside *= run.size


def _is_one_access(prefix: _Prefix, view: View, reqs: Requirements) -> bool:
    """Whether the elements are adjacent, and either all exist or none does."""
    last = prefix.runs[-1]
    count = prod([run.size for run in prefix.runs if run.dim == last.dim])
    for mask in view.masks:
        if mask.scale(last.dim) is not None and not (
            mask.indexing.is_direct
            and is_pow2(count)
            and count <= mask.block
            and reqs.divides(count, mask.bound)
        ):
            return False
    return last.stride is Int(prefix.elems // last.size)


def plan_1d(
    gpu: Gpu,
    view: View,
    op: SendOp,
    reqs: Requirements,
    unmasked: Container[str] = (),
    slm: bool = False,
) -> SendPlan:
    """Blocks where a whole register is contiguous, otherwise up to 32 scattered slots at a time."""
    type_ = view.tensor.type
    is_atomic = op in (SendOp.ATOMIC_ADD, SendOp.ATOMIC_FADD)
    prefixes = list(_prefixes(view.runs))
    message = _Prefix((), 1)
    limit = _MAX_SLOTS if is_atomic else _MAX_PAYLOAD // type_.size
    while prefixes and prefixes[0].elems <= limit and _is_one_access(prefixes[0], view, reqs):
        message = prefixes.pop(0)

    slot_size = type_.size if is_atomic else (message.elems & -message.elems) * type_.size
    if slot_size < gpu.grf_size:
        slot_size = type_.size if slot_size < 4 else min(slot_size, _MAX_SLOT_SIZE)
    slot_elems, is_block = slot_size // type_.size, slot_size > _MAX_SLOT_SIZE
    if slm and not is_block:
        raise BadConfig("each thread's share of the partial sums in SLM must fill a register")
    while prefixes and not is_block and prefixes[0].elems <= _MAX_SLOTS * slot_elems:
        message = prefixes.pop(0)
    if not is_pow2(message.elems):
        raise BadConfig(f"no message moves {message.elems} elements")

    slots = [_message_at(view, elem) for elem in range(0, message.elems, slot_elems)]
    total = prod([run.size for run in view.runs])
    messages = tuple([_message_at(view, elem) for elem in range(0, total, message.elems)])
    base = simplify_rewrite(view.offset * type_.size)
    addresses = (base, *[found.shift for found in messages])
    if is_block and not all(reqs.divides_each_term(_BLOCK_ALIGNMENT, address) for address in addresses):
        raise BadConfig(f"block messages need addresses that are multiples of {_BLOCK_ALIGNMENT} bytes")
    masks = [
        SlotMask(i, mask, (ZERO, *[simplify_rewrite(slot.mask_shifts[i]) for slot in slots[1:]]))
        for i, mask in enumerate(view.masks)
        if mask.dim not in unmasked
    ]
    slot_type = OWORD.x(slot_size // OWORD.size) if is_block else Type(f"u{slot_size * 8}")
    payload = _payload(type_, message.runs, max(4 // slot_size, 1))
    return SendPlan(
        Send(op, slot_type, len(slots), slm, lsc=True),
        base,
        tuple(masks),
        messages,
        payload.tile,
        merged(extended(payload, _outside(message.runs, view.runs), gpu.grf_size // type_.size)),
        tuple([simplify_rewrite(slot.shift) for slot in slots]),
    )


def _message_at(view: View, elem: int) -> Message:
    coord: dict[str, int] = {}
    inside: dict[str, int] = {}
    shifts = []
    for dim, size, stride in view.runs:
        elem, steps = divmod(elem, size)
        coord[dim] = coord.get(dim, 0) + steps * inside.get(dim, 1)
        inside[dim] = inside.get(dim, 1) * size
        if steps:
            shifts.append(steps * stride)
    shift = reduce(add, shifts, ZERO) * view.tensor.type.size
    return Message(coord, shift, [mask.indexing.shift(coord) for mask in view.masks])


def _payload(type_: Type, runs: Sequence[Run], stride: int) -> Layout:
    """A slot smaller than a dword still takes a dword."""
    blocks = []
    for dim, size, _ in runs:
        blocks.append(Block(dim, size, stride))
        stride *= size
    return Layout(type_, tuple(blocks))


def _outside(prefix: Sequence[Run], runs: Sequence[Run]) -> list[tuple[str, int]]:
    taken = [run.size for run in prefix] + [1] * (len(runs) - len(prefix))
    return [(run.dim, run.size // size) for run, size in zip(runs, taken, strict=True)]


def plan_2d(
    gpu: Gpu,
    view: View,
    op: SendOp,
    reqs: Requirements,
    unmasked: Container[str] = (),
    dpas: DpasOperand | None = None,
) -> SendPlan | None:
    """None unless the view is a rectangle, on a surface that is legal for every shape that meets `reqs`."""
    type_ = view.tensor.type
    if (plane := view.plane()) is None or (hint := _choose_block(plane, type_, op, dpas)) is None:
        return None
    base = simplify_rewrite(view.plane_offset(plane) * type_.size)
    if (surface := _surface(plane, reqs)) is None or not _is_legal(gpu, surface, base, type_.size, reqs):
        return None
    row, rows = plane.row, plane.rows
    if row.size % hint.width or hint.width % x_alignment(type_.size):
        return None
    counts = block_counts(gpu, op, False, hint.width * type_.size)
    count = next(count for count in counts if row.size // hint.width % count == 0)
    payload = _payload_2d(type_, surface, hint, count, gpu.grf_size // type_.size)
    repeats = [(row.dim, row.size // (hint.width * count)), (rows.dim, rows.size // hint.height)]
    masks = [
        SlotMask(i, mask, (ZERO,))
        for i, mask in enumerate(view.masks)
        if mask.dim not in (plane.x.dim, plane.y.dim) and mask.dim not in unmasked
    ]
    messages = [
        Message({row.dim: x, rows.dim: y})
        for y in range(0, rows.size, hint.height)
        for x in range(0, row.size, hint.width * count)
    ]
    send = Send(op, type_, lsc=True, block_2d=Block2d(count, hint.height, hint.width, hint.vnni))
    layout = extended(payload, repeats, gpu.grf_size // type_.size)
    return SendPlan(send, base, tuple(masks), tuple(messages), payload.tile, layout, surface=surface)


def _choose_block(plane: Plane, type_: Type, op: SendOp, dpas: DpasOperand | None) -> Hint2d | None:
    if dpas is None:
        return fit_block(op, type_, plane.row.size, plane.rows.size)
    depth, other = 32 // type_.size, dpas.simd if dpas.is_src1 else None
    if plane.row.dim not in dpas.k_dims:  # VNNI is what src1 needs; for src2 a reorder does the rest
        return fit_block(op, type_, plane.row.size, plane.rows.size, vnni=True, width=other, height=depth)
    return None if dpas.is_src1 else fit_block(op, type_, plane.row.size, plane.rows.size, width=depth)


def _surface(plane: Plane, reqs: Requirements) -> Surface | None:
    """If rows are a stride apart, the surface has only those rows."""
    row, rows, x, y = plane
    step, start, height = y.scale(rows.dim), y.start, y.bound
    if step is not ONE:
        if type(step) is not Var or step.name != "sw" or not reqs.strided_rows:
            return None
        # The terms that lack the stride are 0 unless it is 1.
        form = to_linear(start)
        terms = tuple((_without_factor(scale, step), index) for scale, index in form.terms)
        start, height = Linear(form.constant, terms).to_expr(), height // step
    elif not reqs.is_within(height, 1, MAX_SURFACE):
        return None
    return Surface(row.dim, rows.dim, x.start, start, x.bound, height, rows.stride)


def _without_factor(product: Expr, factor: Expr) -> Expr:
    factors = operands(Op.MUL, product)
    return (
        combine(Op.MUL, [found for found in factors if found is not factor]) if factor in factors else product
    )


def _is_legal(gpu: Gpu, surface: Surface, base: Expr, type_size: int, reqs: Requirements) -> bool:
    width, pitch = surface.width * type_size, surface.pitch * type_size
    return (
        reqs.is_within(width, MIN_SURFACE_WIDTH, MAX_SURFACE)
        and reqs.is_within(pitch, MIN_SURFACE_WIDTH, MAX_SURFACE)
        and reqs.divides(4, width)
        and reqs.divides(gpu.block_2d_pitch_alignment, pitch)
        and reqs.divides_each_term(gpu.block_2d_base_alignment, base)
        and reqs.divides_each_term(x_alignment(type_size), surface.x)
    )


def _payload_2d(type_: Type, surface: Surface, hint: Hint2d, count: int, grf_elems: int) -> Layout:
    """Rows are padded to a power of two, and blocks to a register."""
    interleaved = 4 // type_.size if hint.vnni else 1
    row_stride = interleaved * round_up_pow2(hint.width)
    blocks = (
        Block(surface.y_dim, interleaved, 1),
        Block(surface.x_dim, hint.width, interleaved),
        Block(surface.y_dim, hint.height // interleaved, row_stride),
        Block(surface.x_dim, count, round_up(row_stride * hint.height // interleaved, grf_elems)),
    )
    return Layout(type_, tuple([block for block in blocks if block.size > 1]))
