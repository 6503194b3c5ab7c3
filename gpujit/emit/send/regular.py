"""Plans for views with fixed strides: one pattern of messages, repeated at constant steps.

The view's blocks fall in three. The inner ones are contiguous and share a mask; the middle ones become
the slots of a scattered message; the outer ones repeat it. From `view_info_t`, `init_block`,
`init_scattered` and `init_2d` in jit/ir/send_plan.cpp.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import gcd, prod
from typing import Final

from gpujit.arith import div_up, divide_toward_zero, is_pow2, round_up, round_up_pow2
from gpujit.emit.send.alignment import address_alignment, start_alignments
from gpujit.emit.send.bounds import Bound, view_bounds
from gpujit.emit.send.messages import block_messages, message_2d, scattered_messages, slot_limit
from gpujit.emit.send.patterns import Pattern, PatternPlan, Repeat
from gpujit.emit.send.plan import Access
from gpujit.emit.send.surface import Surface, fit_surface
from gpujit.errors import BadConfig
from gpujit.hw import Arch
from gpujit.ir.expr import Int
from gpujit.ir.funcs import SendOp
from gpujit.ir.layout import DIMS, Block, Layout
from gpujit.tensor.view import TensorDim

_DENSE_BONUS: Final = 100  # oneDNN's heuristic worth of a payload without gaps, in bytes a message


def plan_regularly(access: Access) -> PatternPlan:
    bounds = view_bounds(access.view)
    if access.hint and (surface := fit_surface(access, access.hint, bounds)):
        return _plan_2d(access, bounds, surface)
    layout, inner = _split_inner(access.view.pseudo_vlayout(), bounds)
    alignment = gcd(
        address_alignment(access.view, start_alignments(access.view)),
        *[_bytes(layout, block.stride) for block in layout.blocks[inner:]],
    )
    if _suits_blocks(access, _inner_bytes(layout, inner), _bytes(layout, layout.elems()), alignment):
        return _plan_blocks(access, bounds, layout, inner)
    return _plan_scattered(access, bounds, layout, inner, alignment)


def _bytes(layout: Layout, elems: int) -> int:
    return elems * layout.type.bits // 8


def _inner_bytes(layout: Layout, count: int) -> int:
    return _bytes(layout, prod([block.size for block in layout.blocks[:count]]))


def _split_inner(layout: Layout, bounds: list[Bound]) -> tuple[Layout, int]:
    """The number of inner blocks, with the last of them cut where a mask can change."""
    inner, dense_stride = len(layout.blocks), 1
    covered: dict[str, int] = {}
    for i, (dim, size, stride) in enumerate(layout.blocks):
        if stride != dense_stride:
            return layout, i
        below = covered.get(dim, 1)
        if limit := next((b for b in bounds if dim in b.tdim.vdims and below * size >= b.unit), None):
            uniform = gcd(limit.unit // below, size) if below < limit.unit else 1
            if uniform == 1:
                return layout, i
            if uniform != size:
                return layout.split_block(i, uniform), i + 1
            inner = i + 1  # stands if nothing further out is cut, even though more would be contiguous
        dense_stride *= size
        covered[dim] = below * size
    return layout, inner


def _sweep(blocks: Sequence[Block], steps: Sequence[int]) -> list[int]:
    """Every sum of a position in each block times its step, the first block running fastest."""
    values = [0]
    for block, step in zip(blocks, steps, strict=True):
        values = [value + i * step for i in range(block.size) for value in values]
    return values


def _addresses(layout: Layout, part: slice, skipped: Sequence[str] = ()) -> list[int]:
    blocks = layout.blocks[part]
    offsets = _sweep(blocks, [0 if dim in skipped else stride for dim, _, stride in blocks])
    bits = layout.type.bits
    return [offset * bits // 8 for offset in offsets]


def _positions(layout: Layout, part: slice, tdim: TensorDim, unit: int = 1) -> list[int]:
    """How far along `tdim` each element of this `part` of the blocks lies."""
    strides = dict(zip(tdim.vdims, tdim.vstrides, strict=True))
    steps = []
    for dim, size, _ in layout.blocks:
        steps.append(step := strides.get(dim, 0))
        strides[dim] = step * size
    positions = _sweep(layout.blocks[part], steps[part])
    return positions if unit == 1 else [divide_toward_zero(position, unit) for position in positions]


def _mask_steps(layout: Layout, part: slice, bounds: list[Bound]) -> list[tuple[int, ...]]:
    if not bounds:
        return [()] * prod([block.size for block in layout.blocks[part]])
    return list(zip(*[_positions(layout, part, bound.tdim, bound.unit) for bound in bounds], strict=True))


def _repeats(layout: Layout, outer: int, bounds: list[Bound], reg_step: int) -> list[Repeat]:
    part = slice(outer, None)
    steps = zip(_addresses(layout, part), _mask_steps(layout, part, bounds), strict=True)
    return [Repeat(address, i * reg_step, masks) for i, (address, masks) in enumerate(steps)]


def _with_outer(pattern: Layout, outer: Sequence[Block], padding: int) -> tuple[Layout, int]:
    """The register layout and its size, when each repeat of `pattern` is padded to `padding` bytes."""
    span = pattern.blocks[-1].size * pattern.blocks[-1].stride if pattern.blocks else 1
    stride = round_up(span, padding * 8 // pattern.type.bits)
    blocks = list(pattern.blocks)
    for dim, size, _ in outer:
        blocks.append(Block(dim, size, stride))
        stride *= size
    layout = pattern.with_blocks(blocks)
    return layout, layout.size_bytes(padding)


def _plan_2d(access: Access, bounds: list[Bound], surface: Surface) -> PatternPlan:
    view = access.view
    layout, part = view.pseudo_vlayout(), slice(2, None)
    tile_size = surface.reg_layout.size_bytes(access.gpu.grf_size)
    reg_step = round_up(_inner_bytes(layout, 2), tile_size)
    if surface.use_xy:
        tested = [bound for bound in bounds if bound.dim not in (surface.x_dim, surface.y_dim)]
        x_tdim, y_tdim = (view.tdims[DIMS.index(dim)] for dim in (surface.x_dim, surface.y_dim))
        steps = zip(
            _addresses(layout, part, skipped=x_tdim.vdims + y_tdim.vdims),
            _mask_steps(layout, part, tested),
            _positions(layout, part, x_tdim),
            _positions(layout, part, y_tdim),
            strict=True,
        )
        repeats = [
            Repeat(address, i * reg_step, masks, x, y) for i, (address, masks, x, y) in enumerate(steps)
        ]
    else:
        tested, repeats = bounds, _repeats(layout, 2, bounds, reg_step)
    send = message_2d(access, view.type, surface.block)
    pattern = Pattern([send] * (surface.across * surface.down), [0], [(0,) * len(tested)], repeats)
    reg_layout, size = _with_outer(surface.reg_layout, layout.blocks[part], tile_size)
    return PatternPlan(access, [pattern], bounds, tested, reg_layout, size, surface)


def _suits_blocks(access: Access, inner_bytes: int, total_bytes: int, alignment: int) -> bool:
    grf_size = access.gpu.grf_size
    needed = gcd(32, inner_bytes) if access.gpu.arch < Arch.XEHPC else 8
    if access.op is SendOp.ATOMIC_FADD or alignment % needed:
        return False
    # A lone block may end in one message smaller than a register.
    tail = inner_bytes % grf_size
    return tail == 0 or (inner_bytes == total_bytes and tail % 16 == 0 and is_pow2(tail))


def _plan_blocks(access: Access, bounds: list[Bound], layout: Layout, inner: int) -> PatternPlan:
    size, grf_size = _inner_bytes(layout, inner), access.gpu.grf_size
    runs = _contiguous_runs(_repeats(layout, inner, bounds, round_up(size, grf_size)), bounds, size)
    patterns = [
        Pattern(block_messages(access, size * length), [0], [(0,) * len(bounds)], repeats)
        for length, repeats in runs.items()
    ]
    reg_layout, reg_size = _with_outer(
        layout.with_blocks(layout.blocks[:inner]), layout.blocks[inner:], grf_size
    )
    return PatternPlan(access, patterns, bounds, bounds, reg_layout, reg_size)


def _contiguous_runs(repeats: list[Repeat], bounds: list[Bound], size: int) -> Mapping[int, list[Repeat]]:
    """The first of each run of adjacent blocks with equal masks, by the length of the run."""

    def mask_of(repeat: Repeat) -> list[int]:
        return [
            bound.holds_at(bound.base.value + step) if isinstance(bound.base, Int) else step
            for bound, step in zip(bounds, repeat.masks, strict=True)
        ]

    cuts = [
        i
        for i, (before, after) in enumerate(pairwise(repeats), 1)
        if not after.address - before.address == after.reg - before.reg == size
        or mask_of(before) != mask_of(after)
    ]
    runs: dict[int, list[Repeat]] = {}
    for begin, end in pairwise([0, *cuts, len(repeats)]):
        runs.setdefault(end - begin, []).append(repeats[begin])
    return runs


def _slot_size(access: Access, inner_bytes: int, total_bytes: int, alignment: int) -> int:
    if access.op is SendOp.ATOMIC_FADD:
        return access.view.type.size
    size = gcd(8, inner_bytes)
    if access.gpu.arch is not Arch.XELP or size < 8:
        return size
    # XeLP's qwords must be aligned, are absent from SLM, and go wrong in stores of fewer than 8 slots.
    if access.slm or (access.op is SendOp.STORE and total_bytes % 64):
        return 4
    return gcd(8, alignment)


def _padded_slots(slots: int, max_slots: int) -> int:
    tail = slots % max_slots
    return slots - tail + (round_up_pow2(tail) if tail else 0)


def _split_middle(access: Access, layout: Layout, inner: int, slot_size: int) -> tuple[Layout, int]:
    """Where the outer blocks start, chosen so that each message moves the most bytes."""
    total, max_slots = _bytes(layout, layout.elems()), slot_limit(access)

    def score(slots: int) -> float:
        padded, size = _padded_slots(slots, max_slots), slots * slot_size
        messages = div_up(padded, max_slots) * (total // size)
        is_dense = size == total or padded * slot_size % access.gpu.grf_size == 0
        return total / messages + (_DENSE_BONUS if access.prefer_dense and is_dense else 0)

    cuts = [
        (i, factor, _inner_bytes(layout, i) // slot_size * factor)
        for i, (_, size, _) in enumerate(layout.blocks[inner:], inner)
        for factor in range(size, 1, -1)
        if size % factor == 0
    ]
    if not cuts:
        return layout, inner
    i, factor, _ = max(cuts, key=lambda cut: score(cut[2]))
    return layout if factor == layout.blocks[i].size else layout.split_block(i, factor), i + 1


def _plan_scattered(
    access: Access, bounds: list[Bound], layout: Layout, inner: int, alignment: int
) -> PatternPlan:
    inner_bytes = _inner_bytes(layout, inner)
    if inner_bytes == 0:
        raise BadConfig(f"a message cannot address the half bytes of {layout}")
    slot_size = _slot_size(access, inner_bytes, _bytes(layout, layout.elems()), alignment)
    layout, outer = _split_middle(access, layout, inner, slot_size)
    # oneDNN fixes the register step before it narrows the slots below.
    payload_bytes = _inner_bytes(layout, outer) * max(1, 4 // slot_size)
    if slot_size < 4 and layout.blocks:
        slot_size = gcd(slot_size, _inner_bytes(layout, 1))

    middle, within = slice(inner, outer), range(0, inner_bytes, slot_size)
    addresses = [address + offset for address in _addresses(layout, middle) for offset in within]
    masks = [steps for steps in _mask_steps(layout, middle, bounds) for _ in within]
    padding = round_up(_padded_slots(len(addresses), slot_limit(access)) * slot_size, access.gpu.grf_size)
    repeats = _repeats(layout, outer, bounds, round_up(payload_bytes, padding))
    pattern = Pattern(scattered_messages(access, slot_size, len(addresses)), addresses, masks, repeats)

    payload = layout.with_blocks(layout.blocks[:outer]).make_dense()
    if slot_size < 4:
        per_slot, per_dword = slot_size * 8 // layout.type.bits, 32 // layout.type.bits
        if per_slot == 0:
            raise BadConfig(f"{layout} is too poorly aligned for messages of whole elements")
        if per_slot == 1:
            payload = payload.make_strided(per_dword)
        else:
            payload = payload.split_block(0, per_slot).make_strided(per_dword, 1)
    reg_layout, size = _with_outer(payload, layout.blocks[outer:], padding)
    return PatternPlan(access, [pattern], bounds, bounds, reg_layout, size)
