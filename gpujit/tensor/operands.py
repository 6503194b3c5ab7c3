"""The layouts of the tensors that post-ops read.

In oneDNN: `init_extra_tensors` (jit/ir/tensor_config.cpp).
"""

from __future__ import annotations

from collections.abc import Sequence

from gpujit.ir.layout import DIMS, Block, Layout
from gpujit.ir.types import Type
from gpujit.problem import BinaryPostOp
from gpujit.tensor.tags import as_described, blocked_like, user_layout


def masked_sizes(sizes: Sequence[int], mask: int) -> list[int]:
    return [size if mask >> axis & 1 else 1 for axis, size in enumerate(sizes)]


def strided_layout(type_: Type, sizes: Sequence[int], strides: Sequence[int]) -> Layout:
    """The layout that the generator finds in a memory descriptor made from strides."""
    return as_described(Layout(type_, tuple(map(Block, DIMS, sizes, strides)), ndims=len(sizes)))


def binary_layout(op: BinaryPostOp, dst_shape: Sequence[int], user_dst: Layout) -> Layout:
    """With the tag `any`, a vector is plain and anything larger is blocked as the user's dst is."""
    shape = masked_sizes(dst_shape, op.mask)
    if op.strides:
        return strided_layout(op.type, shape, op.strides)
    if op.tag != "any":
        return user_layout(op.type, shape, op.tag)
    if sum(size != 1 for size in shape) <= 1:
        return user_layout(op.type, shape, DIMS[: len(shape)])
    return blocked_like(user_dst, op.type, shape)
