"""What follows the sum or the pooling: scales, bias, post-ops, the zero point of dst and noise."""

from __future__ import annotations

import numpy as np

from gpujit.ir.dtypes import dropped_bits, float_limits
from gpujit.ir.types import F32, Type
from gpujit.problem import BinaryPostOp, EltwisePostOp, Problem, SumPostOp
from harness.reference.arbiter import NumpyOperations
from harness.reference.library import LibraryOperations
from harness.reference.patterns import Inputs, images_of, whole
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
    if "sround_seed" in inputs:
        values[...] = _round_with_noise(values, problem.dst_type, inputs["sround_seed"].item())


def for_images(inputs: Inputs, images: slice) -> Tensors:
    """Those inputs that `apply_attributes` reads, cut down to some images."""
    operands = {}
    for name in inputs.keys() - {"src", "wei"}:
        values = inputs[name]
        if values.ndim == 1:
            operands[name] = whole(values)
        else:
            operands[name] = images_of(values, images if values.shape[0] > 1 else slice(None), values.dtype)
    return operands


def _round_with_noise(values: Array, kind: Type, seed: int) -> Array:
    """Stochastic rounding, with the one fraction of a step that the simulator takes from the seed."""
    dropped = dropped_bits(kind)
    size = np.abs(values.astype(np.float32)).astype(np.float64)
    step = np.ldexp(float(float_limits(F32).eps), np.frexp(size)[1] - 1 + dropped)
    size = np.floor(size / step + seed / 2**dropped % 1) * step
    if kind.is_int:
        return np.copysign(size, values)
    limits = float_limits(kind)
    size = np.minimum(size, float(limits.max))
    return np.where(size < float(limits.smallest_normal), 0, np.copysign(size, values))
