"""The layouts of the tensors that post-ops read."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from gpujit.arith import div_up
from gpujit.ir.layout import DIMS, Layout
from gpujit.problem import BinaryPostOp
from gpujit.tensor.tags import as_described, user_layout


def binary_layout(op: BinaryPostOp, dst_shape: Sequence[int], user_dst: Layout) -> Layout:
    """With the tag `any`, a vector is plain and anything larger is blocked as the user's dst is."""
    shape = [size if op.mask >> index & 1 else 1 for index, size in enumerate(dst_shape)]
    if op.tag != "any":
        return user_layout(op.type, shape, op.tag)
    if sum(size != 1 for size in shape) <= 1:
        return user_layout(op.type, shape, DIMS[: len(shape)])
    inner = [block[:2] for i, block in enumerate(user_dst.blocks) if not user_dst.is_outermost(i)]
    strides = {block.dim: block.stride for block in user_dst.blocks}
    outer = [
        (dim, div_up(size, prod(block for d, block in inner if d == dim)))
        for dim, size in zip(DIMS, shape, strict=False)
    ]
    outer.sort(key=lambda block: (strides[block[0]], block[1]), reverse=True)
    return as_described(Layout.dense(op.type, inner + outer[::-1], len(shape)))
