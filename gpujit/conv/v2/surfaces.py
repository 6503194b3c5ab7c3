"""Which tensors a descriptor reads or writes with 2D messages, and what that asks of the shape.

In oneDNN: `generate_2d_reqs` (conv/jit/v2/kernel_desc_2d_reqs.cpp); `can_use_2d`
(conv/jit/v2/kernel_desc.cpp).
"""

from __future__ import annotations

from collections.abc import Iterable

from gpujit.conv.v2.descriptor import Descriptor
from gpujit.conv.v2.dims import TENSORS, stride_name
from gpujit.conv.v2.requirements import Bound, Requirements
from gpujit.emit.send.block_2d import MAX_SURFACE, MIN_SURFACE_WIDTH
from gpujit.errors import BadConfig
from gpujit.hw import Gpu
from gpujit.repairs import Repair


def suits_2d(desc: Descriptor, tensor: str) -> bool:
    """Whether a thread's tile of `tensor` is a rectangle of whole rows in memory."""
    tag = desc.tags[tensor]
    if tag.is_blocked or (tensor == desc.prop.c and desc.stream_k):
        return False
    dims = _tiled_dims(desc, tensor)
    return len(dims) <= 2 and tag.blocks(tensor)[0][0] in dims


def _tiled_dims(desc: Descriptor, tensor: str) -> list[str]:
    return [dim for dim in desc.iter if dim in desc.prop.tile_dims(tensor)]


def requirements_of(desc: Descriptor, gpu: Gpu) -> Requirements:
    reqs = Requirements(desc.values)
    for dim, factor in desc.multiples.items():
        reqs.add(_multiple([dim], factor))
    for tensor in TENSORS:
        if desc.use_2d and suits_2d(desc, tensor):
            _require_surface(desc, tensor, gpu, reqs)
    return reqs


def _multiple(dims: Iterable[str], factor: int) -> Bound:
    return Bound(frozenset(dims), "a multiple of", factor)


def _require_surface(desc: Descriptor, tensor: str, gpu: Gpu, reqs: Requirements) -> None:
    tag, order = desc.tags[tensor], [dim for dim, _ in desc.blocks(tensor)]
    width = order[0]
    across = "iw" if tensor == "src" else "ow"  # what both a position and a tap move along
    in_memory = {"iw": across, "ow": across, "kw": across} | {dim: dim for dim in order}
    heights = [in_memory.get(dim) for dim in _tiled_dims(desc, tensor)]
    heights.remove(width)
    if not heights or (height := heights[0]) is None:
        raise BadConfig(f"2D messages need a tile of {tensor} with two dimensions, neither along d or h")
    strides = {
        dim: frozenset([stride_name(tensor, dim)] if tag.is_strided else order[:i])
        for i, dim in enumerate(order)
    }
    pitch = strides[height]
    if tensor == desc.prop.windowed and height == "iw" and reqs.values.get("sw") != 1:
        reqs.strided_rows = True
        pitch |= {"sw"}
    else:
        reqs.add(Bound(frozenset([height]), "at most", MAX_SURFACE))
    size = tag.type.size
    for row in (frozenset([width]), pitch):
        reqs.add(Bound(row, "at least", MIN_SURFACE_WIDTH // size))
        reqs.add(Bound(row, "at most", MAX_SURFACE // size))
    if Repair.V2_SHORTEN_PITCH.is_on:  # a reproduced fault: from Xe2 on, the greatest pitch is too great
        reqs.add(Bound(pitch, "at most", MAX_SURFACE // size - 1))
    reqs.add(_multiple([width], 4))  # oneDNN asks in elements for what the GPU needs in bytes
    reqs.add(_multiple(pitch, gpu.block_2d_pitch_alignment // size))

    others = [dim for dim in order if dim not in (width, height)]
    if tag.is_strided:
        for dims in ([width], *[strides[dim] for dim in others]):
            reqs.add(_multiple(dims, gpu.block_2d_base_alignment))
    elif moving := [strides[dim] for dim in others if reqs.values.get(dim) != 1]:
        reqs.add(_multiple(frozenset.intersection(*moving), gpu.block_2d_base_alignment // size))
