"""What follows the sum or the pooling: scales, bias, post-ops and the zero point of dst."""

from __future__ import annotations

import numpy as np

from gpujit.problem import BinaryPostOp, EltwisePostOp, Problem, SumPostOp
from harness.reference.arbiter import NumpyOperations
from harness.reference.library import LibraryOperations
from harness.reference.tensors import Array, Tensors, numpy_type, per_channel


def apply_attributes(
    operations: LibraryOperations | NumpyOperations, problem: Problem, inputs: Tensors, values: Array
) -> None:
    """In place, in oneDNN's order. `inputs` holds the operands for just the images of `values`."""

    def vector(name: str) -> Array | int:
        return per_channel(inputs[name].astype(values.dtype), values.ndim) if name in inputs else 1

    if "src_scales" in inputs or "wei_scales" in inputs:
        values *= vector("src_scales") * vector("wei_scales")
    if "bia" in inputs:
        values += vector("bia")
    for index, op in enumerate(problem.attrs.post_ops):
        if isinstance(op, EltwisePostOp):
            operations.eltwise(op, values)
        elif isinstance(op, BinaryPostOp):
            operations.binary(op.alg, values, inputs[f"binary_rhs_{index}"])
        elif isinstance(op, SumPostOp):
            old = inputs["dst"]
            if op.type not in (None, problem.dst_type):
                old = old.astype(numpy_type(problem.dst_type)).view(numpy_type(op.type))
            values += op.scale * (old.astype(values.dtype) - op.zero_point)
        else:
            values *= np.where(values > 0, 1, inputs[f"prelu_rhs_{index}"])
    if "dst_scales" in inputs:
        values /= vector("dst_scales")
    if "dst_zero_points" in inputs:
        values += vector("dst_zero_points")


def for_images(inputs: Tensors, images: slice) -> Tensors:
    """Those inputs that `apply_attributes` reads, cut down to some images."""
    return {
        name: values[images] if values.ndim > 1 and len(values) > 1 else values
        for name, values in inputs.items()
        if name not in ("src", "wei")
    }
