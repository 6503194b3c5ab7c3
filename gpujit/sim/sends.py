"""Messages to instructions, for both front ends: where their data lies in registers, and the GPU's rules."""

from __future__ import annotations

from math import prod
from typing import Final, NamedTuple

from gpujit.arith import round_up, round_up_pow2
from gpujit.hw import Arch, Gpu
from gpujit.ir.funcs import Block2d
from gpujit.sim.assembler import Assembler
from gpujit.sim.faults import Kind
from gpujit.sim.machine import bytecode as bc
from gpujit.sim.machine.bytecode import OPCODES
from gpujit.sim.patterns import Pattern, dense, strided

_MAX_SURFACE: Final = 1 << 24


class Route(NamedTuple):
    """What all sends of one shape on one buffer share."""

    opcode: int
    entry: int  # in the tables
    lanes: int  # of its mask
    payload: Pattern  # the register bytes that it reads or writes
    rearranged: Pattern | None = None  # how those bytes give the order of memory, if that is not theirs
    interleave: tuple[int, int] | None = None  # element bytes and row length, if one instruction does that
    padded_size: int = 0  # of 2D blocks in registers
    shortcut: int | None = None  # a faster opcode, which falls back on the other


class Slots(NamedTuple):
    """Of a scattered message. Element k of lane i is at byte `k * stride + i * slot_bytes`."""

    lanes: int
    element_bytes: int
    elements: int
    slot_bytes: int
    stride: int
    fill: int | None = None  # the dword that a load first puts in each of its slots


class Sends:
    def __init__(self, assembler: Assembler, gpu: Gpu) -> None:
        self.asm, self.gpu = assembler, gpu

    def block(
        self, buffer: int, action: int, size: int, alignment: int, mask_lanes: int | None, in_slm: bool
    ) -> Route:
        """Without LSC there are `mask_lanes`: each mask bit covers a dword, and the bits repeat."""
        if mask_lanes is None:
            lanes, stride, least = 1, size, min(4, alignment)  # oneDNN holds itself to no more
        else:
            lanes, stride, least = min(mask_lanes, size // 4), 4, alignment
        entry = self.asm.table_of((buffer, action, lanes, size, stride, alignment, least))
        shortcut = None if in_slm else OPCODES.get(("block", action, size, buffer == bc.BY_ADDRESS))
        return Route(bc.BLOCK, entry, lanes, dense(size), shortcut=shortcut)

    def scattered(self, buffer: int, action: int, slots: Slots, alignment: int, in_slm: bool) -> Route:
        lanes, element, count, slot_bytes, stride, fill = slots
        size, rearranged = element * count, None
        payload = strided(1, (lanes, slot_bytes), (size if fill is None else slot_bytes, 1))
        if count > 1 and stride != element:
            payload, slot_bytes = strided(element, (lanes, slot_bytes), (count, stride)), size
            rearranged = payload if payload.piece else None
        # oneDNN lets other messages fall short of their alignment, which gets a note.
        least = alignment if action > bc.PREFETCH or in_slm or self.gpu.arch is Arch.XELP else 1
        fields = (buffer, action, lanes, size, slot_bytes, alignment, least, fill is not None, fill or 0)
        return Route(bc.SCATTERED, self.asm.table_of(fields), lanes, payload, rearranged)

    def block_2d(self, buffer: int, action: int, size: int, block: Block2d, in_slm: bool) -> Route:
        gpu = self.gpu
        if rule := "SLM has none" if in_slm else _broken_rule(action, size, block, gpu):
            raise self.asm.fault(Kind.ILLEGAL_2D, f"a 2D message is illegal: {rule}")
        row, blocks = size * round_up_pow2(block.width), (block.count, self._block_bytes(size, block))
        payload = strided(1, blocks, (block.height, row), (block.width * size, 1))
        rearranged, interleave, block_stride = None, None, blocks[1]
        if block.transpose:
            column = size * round_up_pow2(block.height)
            rearranged = strided(size, blocks, (block.height, size), (block.width, column))
        elif block.vnni:
            packed = 4 // size
            rearranged = strided(
                size, blocks, (block.height // packed, row * packed), (packed, size), (block.width, 4)
            )
            if block.width % 16 == 0 and rearranged.span == rearranged.size:
                interleave = size, block.width
        if rearranged:
            payload, row = rearranged, block.width * size
            block_stride = row * block.height
            rearranged = rearranged if rearranged.piece else None
        shape = (size, block.count, block.height, block.width, row, block_stride)
        max_pitch = _MAX_SURFACE - 1 if gpu.arch >= Arch.XE2 else _MAX_SURFACE
        limits = gpu.block_2d_pitch_alignment, gpu.block_2d_base_alignment, max_pitch
        entry = self.asm.table_of((buffer, action, 1, *shape, *limits))
        # A load clears the whole of each row that lies outside the surface.
        span = max(payload.span, (block.count - 1) * block_stride + block.height * row)
        return Route(bc.BLOCK_2D, entry, 1, payload._replace(span=span), rearranged, interleave, prod(blocks))

    def _block_bytes(self, size: int, block: Block2d) -> int:
        """In registers, where rows are padded to a power of two and each block to whole registers."""
        rows, row = (block.width, block.height) if block.transpose else (block.height, block.width)
        return round_up(size * rows * round_up_pow2(row), self.gpu.grf_size)

    def store(self, route: Route, regs: int, where: int, mask: int) -> None:
        """Also an atomic that returns nothing."""
        if route.rearranged:
            regs = self.asm.gather(regs, route.rearranged)
        self.asm.emit(route.opcode, regs, where, mask, aux=route.entry)

    def prefetch(self, route: Route, where: int, mask: int) -> None:
        self.asm.emit(route.shortcut or route.opcode, 0, where, mask, aux=route.entry)

    def load(self, route: Route, regs: int, where: int, mask: int) -> None:
        """The mask of a 2D load is 0 or 1."""
        asm, order = self.asm, route.rearranged
        if order is None:
            asm.emit(route.shortcut or route.opcode, regs, where, mask, aux=route.entry)
        elif route.opcode == bc.SCATTERED:
            slots = asm.gather(regs, order)
            asm.emit(route.opcode, slots, where, mask, aux=route.entry)
            asm.scatter(regs, order, slots)
        else:
            skip = None if mask == asm.integer(1) else asm.emit(bc.JUMP_UNLESS, a=mask, b=asm.integer(1))
            asm.emit(bc.BLOCK_2D, rows := asm.temporary(order.size), where, mask, aux=route.entry)
            if route.interleave:
                size, width = route.interleave
                asm.emit(OPCODES["interleave", size], regs, rows, width, n=order.size // (4 * width))
            else:
                asm.scatter(regs, order, rows)
            if skip is not None:
                asm.land(skip)


def _broken_rule(action: int, size: int, block: Block2d, gpu: Gpu) -> str:
    """oneDNN has these in jit/ir/block_2d_utils.hpp and in `send_2d_hint_t` (jit/ir/v2/send.hpp)."""
    is_store, width = action == bc.STORE, block.count * block.width * size
    rules = {
        f"{gpu.name} has none": not gpu.has_block_2d,
        "its elements have no legal size": size not in (1, 2, 4, 8),
        "it is empty": min(block.count, block.height, block.width) < 1,
        "it is over 64 bytes wide": width > 64
        and not (action == bc.PREFETCH and width == gpu.widest_2d_prefetch),
        "it has too many rows": block.height > (8 if is_store else 32),
        "it has too many blocks": block.count > (1 if is_store or block.transpose else 4),
        "it has three blocks": block.count == 3,
        "a store can neither transpose nor interleave": is_store and (block.vnni or block.transpose),
        "only whole dwords of 1- and 2-byte elements interleave": block.vnni
        and (size > 2 or block.transpose or block.height * size % 4 != 0),
        "only 4- and 8-byte elements are transposed": block.transpose and size < 4,
        "it transposes rows of over 32 bytes": block.transpose and block.width * size > 32,
        "its rows are not whole dwords": block.width * size % 4 != 0,
    }
    return next((rule for rule, broken in rules.items() if broken), "")
