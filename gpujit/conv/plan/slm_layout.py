"""Padding of SLM layouts, so that the two threads of a fused pair write to different banks.

From `pad_slm_layout` in conv/jit/plan.cpp.
"""

from __future__ import annotations

from typing import Final

from gpujit.arith import largest_divisor
from gpujit.hw import Arch, Gpu
from gpujit.ir.layout import Block, Layout
from gpujit.tensor.grid import Grid

# The SLM of XeHPG, as `find_min_stride_without_conflicts` models it.
_BANKS: Final = 32
_BANK_BYTES: Final = 8
_WRITE_BYTES: Final = 64
_STRIDE_STEP: Final = 16


def pad_slm_layout(gpu: Gpu, layout: Layout, threads: Grid) -> Layout | None:
    """Space out the shares of the threads along axis 0. None if the shares cannot be equal."""
    if gpu.arch is not Arch.XEHPG:  # the only one with fused EUs and SLM banks to match
        return layout
    share, rest = divmod(layout.elems(), threads.sizes[0])
    if rest or share * layout.type.size % threads.sizes[1]:
        return None
    if (cut := _cut_after(layout, share)) is None:
        return layout
    inner, outer = cut
    if not outer:
        return layout.normalize()
    stride = _conflict_free_stride(outer[0].stride * layout.type.size) // layout.type.size
    for dim, size, _ in outer:
        inner.append(Block(dim, size, stride))
        stride *= size
    return layout.with_blocks(inner)


def _cut_after(layout: Layout, elems: int) -> tuple[list[Block], list[Block]] | None:
    """The blocks that hold the first `elems` elements, and the others."""
    index = 0
    while elems > 1:
        size = layout.blocks[index].size
        if size > elems:
            if (size := largest_divisor(size, elems)) == 1:
                return None
            layout = layout.split_block(index, size)
        if elems % size:
            return None
        elems //= size
        index += 1
    return list(layout.blocks[:index]), list(layout.blocks[index:])


def _conflict_free_stride(dense: int) -> int:
    """The least stride, in bytes, at which two simultaneous writes share no bank."""
    banks_written = _WRITE_BYTES // _BANK_BYTES
    for stride in range(dense, 2 * dense, _STRIDE_STEP):
        if banks_written <= stride // _BANK_BYTES % _BANKS <= _BANKS - banks_written:
            return stride
    return dense
