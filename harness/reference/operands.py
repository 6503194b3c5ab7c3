"""The values of the inputs that follow the sum: bias, scales, zero points and operands of post-ops."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Final

import numpy as np

from gpujit.ir.types import F32, U8, Type
from gpujit.problem import (
    BinaryPostOp,
    EltwisePostOp,
    PoolProblem,
    PreluPostOp,
    Problem,
    Quantization,
    SumPostOp,
)
from harness.reference.draws import LARGEST_AMPLITUDE, Draw, around, top_bit_values
from harness.reference.tensors import Array, numpy_type

_STRAIGHT: Final = ("relu", "relu_dst", "abs", "linear", "round")
_TOP_BIT_RATE: Final = 1 / 8
# Products and quotients with these are exact.
_FACTORS: Final = (2, -2, 0.5, -1, 1)
_SLOPES: Final = (-0.5, 0.25, -2, 0.5, 2)
_TERMS: Final = (1.5, 3, -1.5, -3, 1, -1, 0.5, 2, -2, 7, -8, 4, -5)
_CURVE_REACH: Final = 2  # a larger term would leave the curve
_COMPARISONS: Final = ("eq", "ne", "ge", "gt", "le", "lt")
# Not 1 or -1: whether a logistic or a tanh has reached those depends on its last bit.
_CURVE_THRESHOLDS: Final = (0.625, -0.375, 1.5, 2, -2, 0.375)
# An average multiplies by a rounded reciprocal. That seldom misses a power of two, but 21 * (1 / 14) > 1.5.
_AVERAGE_THRESHOLDS: Final = (1, -1, 0.5, 2, -2, -8, 4)
_FAR_TERMS: Final = (96, -96)  # for a single operand that has to undo a large shift


@dataclass(frozen=True, slots=True)
class Operand:
    type: Type
    shape: tuple[int, ...]
    draw: Draw
    loud: Draw | None = None  # for an integer: values that all have the top bit set
    options: tuple[float, ...] = ()  # for a single value that is ours to choose, the likeliest first
    spoiler: Draw | None = None  # the option that spoils padding, if the chosen one does not
    stored_as: Type | None = None  # if a sum reads the old dst as another type

    def stored(self, values: Array) -> Array:
        if self.stored_as is None:
            return values
        return values.astype(numpy_type(self.type)).view(numpy_type(self.stored_as))


def operands_of(problem: Problem) -> dict[str, Operand]:
    """By the name of the kernel's argument."""
    operands, (_, channels, *_) = {}, problem.dst_shape
    reach = _CURVE_REACH if _has_curve(problem) else LARGEST_AMPLITUDE
    if "bia" in problem.tensors and problem.direction.is_forward:
        kind = problem.tensors["bia"].type
        operands["bia"] = _operand(kind, (channels,), around(kind, reach))
    for tensor, size in (("src", problem.ic), ("wei", channels), ("dst", channels)):
        if scales := getattr(problem.attrs, f"{tensor}_scales"):
            operands[f"{tensor}_scales"] = _scales(scales, size, tensor == "dst")
        if zero_points := getattr(problem.attrs, f"{tensor}_zero_points"):
            operands[f"{tensor}_zero_points"] = _zero_points(zero_points, size)
    for index, op in enumerate(problem.attrs.post_ops):
        if isinstance(op, SumPostOp) and "dst" not in operands:
            operands["dst"] = _old_destination(problem, op, reach)
        elif isinstance(op, PreluPostOp):
            operands[f"prelu_rhs_{index}"] = _post_op_operand(F32, _shape(problem, op.mask), _SLOPES)
        elif isinstance(op, BinaryPostOp):
            operands[f"binary_rhs_{index}"] = _binary_operand(problem, op)
    return operands


def _has_curve(problem: Problem) -> bool:
    return any(isinstance(op, EltwisePostOp) and op.alg not in _STRAIGHT for op in problem.attrs.post_ops)


def _shape(problem: Problem, mask: int) -> tuple[int, ...]:
    return tuple(size if mask >> dim & 1 else 1 for dim, size in enumerate(problem.dst_shape))


def _operand(
    kind: Type, shape: tuple[int, ...], choices: list[int] | list[float], exact: bool = False
) -> Operand:
    """`exact` keeps to powers of two."""
    if not kind.is_int:
        return Operand(kind, shape, Draw(choices))
    loud = top_bit_values(kind)[:32]
    if exact:
        loud = range(loud[0], loud[0] + 1) if kind.size == 1 else range(-(2**16), 1 - 2**16)
    spikes = () if kind.is_signed else loud
    return Operand(kind, shape, Draw(choices, spikes=spikes, spike_rate=_TOP_BIT_RATE), Draw(loud))


def _old_destination(problem: Problem, op: SumPostOp, reach: int) -> Operand:
    kind = op.type or problem.dst_type
    operand = _operand(kind, problem.dst_shape, around(kind, reach))
    return operand if kind is problem.dst_type else replace(operand, stored_as=problem.dst_type)


def _binary_operand(problem: Problem, op: BinaryPostOp) -> Operand:
    shape, has_curve = _shape(problem, op.mask), _has_curve(problem)
    if op.alg in ("mul", "div"):
        return _post_op_operand(op.type, shape, _FACTORS)
    if has_curve and op.alg in _COMPARISONS:
        return _post_op_operand(op.type, shape, _CURVE_THRESHOLDS, _FAR_TERMS)
    if isinstance(problem, PoolProblem) and problem.alg != "max" and op.alg in _COMPARISONS:
        return _post_op_operand(op.type, shape, _AVERAGE_THRESHOLDS, _FAR_TERMS)
    terms = tuple(term for term in _TERMS if abs(term) <= _CURVE_REACH or not has_curve)
    if op.alg == "min":  # a negative one leaves nothing of its channel after a relu, or in u8
        terms = tuple(term for term in terms if term > -2)
    return _post_op_operand(op.type, shape, terms, _FAR_TERMS)


def _post_op_operand(
    kind: Type, shape: tuple[int, ...], values: tuple[float, ...], far: tuple[float, ...] = ()
) -> Operand:
    operand = _operand(kind, shape, _held(kind, values), exact=not far)
    if max(shape) > 1:
        return operand
    options = [*_held(kind, values)[:4], *_held(kind, far), *operand.draw.spikes[:1]]
    return replace(operand, draw=Draw(options[:1]), options=tuple(options))


def _held(kind: Type, values: tuple[float, ...]) -> list[float]:
    if kind.is_int:
        return [value for value in values if value % 1 == 0 and kind.min <= value <= kind.max]
    return [value for value in values if float(numpy_type(kind).type(value)) == value]


def _scales(given: Quantization, channels: int, divides: bool) -> Operand:
    if given.mask:
        return Operand(given.type, (channels,), Draw([1, 2, 4] if divides else [0.25, 0.5, 1]))
    # A narrow type cannot hold every value that the user may name.
    value = np.array(given.value).astype(numpy_type(given.type) if given.type.is_float else np.float32)
    return Operand(given.type, (1,), Draw([float(value)]))


def _zero_points(given: Quantization, channels: int) -> Operand:
    if not given.mask:
        return Operand(given.type, (1,), Draw([int(given.value)]))
    if given.type is U8:
        return Operand(U8, (channels,), Draw([1, 2, 3]), Draw([128, 129, 130]))
    return Operand(given.type, (channels,), Draw([-2, -1, 1, 2, 3]), Draw([-3, -2, -1]))
