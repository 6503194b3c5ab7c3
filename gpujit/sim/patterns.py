"""Where a run of elements lies in registers, and the moves that make it dense."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpujit.ir.layout import Block
from gpujit.sim.machine.bytecode import CHUNK, MOVE_SIZES, STRIDED_MOVES


class Pattern(NamedTuple):
    elements: int
    size: int  # bytes, once dense
    span: int  # bytes from the start to the end of the last element
    touched: int  # a bit for each byte of the span
    piece: int = 0  # bytes that one move takes, or 0 if the elements are dense already
    gather: bytes = b""  # tables for the move instruction
    scatter: bytes = b""
    step: tuple[int, int] | None = None  # one of STRIDED_MOVES, if whole chunks of elements lie like that


@lru_cache(maxsize=1024)
def dense(size: int) -> Pattern:
    return Pattern(size, size, size, (1 << size) - 1)


def pattern_at(offsets: NDArray[np.int64], element_size: int) -> Pattern:
    """The elements at these byte offsets, in this order."""
    size, span = offsets.size * element_size, int(offsets.max()) + element_size
    packed = np.arange(0, size, element_size)
    if np.array_equal(offsets, packed):
        return Pattern(offsets.size, size, span, (1 << size) - 1)
    breaks = packed[1:][np.diff(offsets) != element_size]
    run = int(np.gcd.reduce(breaks, initial=size))
    piece = next(piece for piece in MOVE_SIZES if run % piece == 0)
    moves = np.stack([packed, offsets], axis=1)[:: piece // element_size].astype(np.int32)
    touched = np.zeros(span, np.bool_)
    touched[offsets[:, None] + np.arange(element_size)] = True
    bits = int.from_bytes(np.packbits(touched, bitorder="little").tobytes(), "little")
    tables = moves.tobytes(), moves[:, ::-1].tobytes()
    return Pattern(offsets.size, size, span, bits, piece, *tables, _even_step(offsets, element_size))


def _even_step(offsets: NDArray[np.int64], element_size: int) -> tuple[int, int] | None:
    if offsets.size % CHUNK:
        return None
    step = element_size, int(offsets[1]) // element_size
    is_even = step in STRIDED_MOVES and np.array_equal(offsets, np.arange(offsets.size) * step[0] * step[1])
    return step if is_even else None


@lru_cache(maxsize=4096)
def strided(element_size: int, *axes: tuple[int, int]) -> Pattern:
    """Each axis is a count and a stride in bytes, outermost first."""
    offsets = np.zeros(1, np.int64)
    for count, stride in axes:
        offsets = (offsets[:, None] + np.arange(count) * stride).ravel()
    return pattern_at(offsets, element_size)


@lru_cache(maxsize=1024)
def matched(
    src: tuple[Block, ...], src_size: int, dst: tuple[Block, ...], dst_size: int
) -> tuple[Pattern, Pattern]:
    """The elements of two layouts by coordinate, in dst's order. Dimensions that dst lacks are outermost."""
    kept = sorted({block.dim for block in dst if block.size > 1})
    dims = sorted({block.dim for block in src}.difference(kept)) + kept
    targets = element_offsets(dst, kept)
    order = np.argsort(targets, kind="stable")
    sources = element_offsets(src, dims).reshape(-1, targets.size)[:, order].ravel()
    return pattern_at(sources * src_size, src_size), pattern_at(targets[order] * dst_size, dst_size)


def element_offsets(blocks: tuple[Block, ...], dims: list[str]) -> NDArray[np.int64]:
    """In elements, by coordinate along `dims`, the last fastest."""
    offsets = np.zeros(1, np.int64)
    for dim in dims:
        for block in reversed(blocks):
            if block.dim == dim:
                offsets = (offsets[:, None] + np.arange(block.size) * block.stride).ravel()
    return offsets
