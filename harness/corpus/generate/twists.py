"""Rarer features that the generator adds to an ordinary problem, one at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import Any, Final, Protocol, TypeVar

from gpujit.ir.types import BF16, F16, F32, F64, S8, S32, U8
from gpujit.problem import (
    Axis,
    BinaryPostOp,
    EltwisePostOp,
    PostOp,
    PreluPostOp,
    Quantization,
    SumPostOp,
    WeightedProblem,
)
from harness.corpus.attributes import BINARY_ALGS, ELTWISE_ALGS

W = TypeVar("W", bound=WeightedProblem)

# Alpha and beta, for the functions that have them.
_PARAMETERS: Final[dict[str, Sequence[tuple[float, float]]]] = {
    "clip": ((1, 5), (-2, 0.5)),
    "clip_v2": ((1, 5), (-4, -1)),
    "elu": ((1, 0), (0.5, 0)),
    "hardsigmoid": ((0.125, 0.5),),
    "hardswish": ((0.125, 0.5),),
    "linear": ((-1, 0), (0.25, -3)),
    "pow": ((0.5, 2), (2, 1), (1, 3)),
    "relu": ((0, 0), (2, 0)),
    "soft_relu": ((2, 0), (-1, 0)),
    "swish": ((0.5, 0), (-1, 0)),
}


class Twist(Protocol):
    def __call__(self, problem: W, rng: Random) -> W: ...


def with_odd_axis(windows: Sequence[Axis], rng: Random) -> tuple[Axis, ...]:
    """A long kernel or stride, or windows that lie wholly in the padding."""
    axes, index = list(windows), rng.randrange(len(windows))
    axis = replace(axes[index], kernel=rng.choice((1, 2, 4, 6, 11)), stride=rng.choice((1, 2, 4, 5, 9)))
    left, right = (rng.randint(0, axis.extent + 2) for _ in range(2))
    size = max(axis.input, axis.extent - left - right)
    output = (left + size + right - axis.extent) // axis.stride + 1
    axes[index] = replace(axis, input=size, output=output, padding=left)
    return tuple(axes)


def rare_post_op(shape: tuple[int, ...], rng: Random) -> PostOp:
    """Any function at all, or an operand of any mask, type and layout, for a dst of this shape."""
    if rng.random() < 0.55:
        alg = rng.choice(ELTWISE_ALGS)
        return EltwisePostOp(alg, *rng.choice(_PARAMETERS.get(alg.removesuffix("_dst"), [(0, 0)])))
    kind, mask = rng.choice((F32, F32, F16, BF16, U8, S32)), rng.randrange(2 ** len(shape))
    op = BinaryPostOp(rng.choice(BINARY_ALGS), kind, mask)
    if mask.bit_count() > 1 and rng.random() < 0.5:
        sizes = [size if mask >> dim & 1 else 1 for dim, size in enumerate(shape)]
        return replace(op, strides=_strides_with_a_gap(sizes, rng.random() < 0.5, rng))
    return replace(op, tag=rng.choice(("any", "abx", "axb")))


def _strides_with_a_gap(shape: Sequence[int], is_channels_last: bool, rng: Random) -> tuple[int, ...]:
    spatial = range(len(shape) - 1, 1, -1)
    order = (1, *spatial, 0) if is_channels_last else (*spatial, 1, 0)
    strides, step, widened = [0] * len(shape), 1, rng.choice(order[:-1])
    for dim in order:
        strides[dim] = step
        gap = rng.choice((1, 3, 16, shape[dim])) if dim == widened else 0
        step *= shape[dim] + gap
    return tuple(strides)


def _with_gaps(problem: W, rng: Random) -> W:
    """One tensor is a window into a larger one."""
    name, is_channels_last = rng.choice(("src", "dst", "wei")), rng.random() < 0.75
    strides = _strides_with_a_gap(problem.tensors[name].shape, is_channels_last, rng)
    tag = "axb" if is_channels_last else "abx"
    fields: dict[str, Any] = {"src_tag": tag, "dst_tag": tag}
    fields |= {f"{name}_tag": "any", f"{name}_strides": strides}
    return replace(problem, **fields)


def _with_mixed_layouts(problem: W, rng: Random) -> W:
    """The generator takes a blocked layout only if it would have chosen that one, so those are few."""
    blocked = "aBx32b" if problem.src_type.size == 1 else "aBx16b"
    src_tag, dst_tag = rng.sample(("any", "abx", "axb", rng.choice(("any", "abx", blocked))), 2)
    wei_tag = rng.choice(("any", "abx", "axcb" if problem.has_groups else "axb"))
    return replace(problem, src_tag=src_tag, wei_tag=wei_tag, dst_tag=dst_tag)


def _with_narrow_bias(problem: W, rng: Random) -> W:
    if problem.bia_type in (None, F64):
        return problem
    is_int = problem.src_type.is_int
    return replace(problem, bia_type=rng.choice((S32, S8, U8, BF16, F16)) if is_int else problem.src_type)


def _with_mode(problem: W, rng: Random) -> W:
    attrs = problem.attrs
    modes = [replace(attrs, deterministic=True), replace(attrs, fpmath=rng.choice(("bf16", "f16", "any")))]
    if problem.direction.is_forward:
        modes.append(replace(attrs, acc_mode=rng.choice(("relaxed", "any"))))
    return replace(problem, attrs=rng.choice(modes))


def _with_stochastic_rounding(problem: W, rng: Random) -> W:
    return replace(problem, attrs=replace(problem.attrs, stochastic=problem.direction.is_forward))


def _with_rare_post_op(problem: W, rng: Random) -> W:
    if not problem.direction.is_forward or problem.src_type is F64:
        return problem
    choices = [rare_post_op(problem.dst_shape, rng) for _ in range(5)]
    choices.append(PreluPostOp(rng.randrange(2 ** len(problem.dst_shape))))
    if problem.src_type.is_int and problem.dst_type in (S8, U8):
        choices.append(SumPostOp(2.0, rng.choice((0, 3)), rng.choice((S8, U8))))
    return replace(problem, attrs=replace(problem.attrs, post_ops=(rng.choice(choices),)))


def _with_narrow_quantization(problem: W, rng: Random) -> W:
    def retyped(name: str, given: Quantization) -> Quantization:
        return replace(given, type=rng.choice((F16, BF16) if name.endswith("scales") else (S8, U8)))

    fields: dict[str, Any] = {
        name: retyped(name, given)
        for name, given in problem.attrs.quantization.items()
        if name != "wei_zero_points"
    }
    return replace(problem, attrs=replace(problem.attrs, **fields))


# Repeats are weights.
TWISTS: Final[Sequence[Twist]] = (
    _with_gaps,
    _with_mixed_layouts,
    _with_narrow_bias,
    _with_mode,
    _with_stochastic_rounding,
    _with_rare_post_op,
    _with_rare_post_op,
    _with_rare_post_op,
    _with_narrow_quantization,
)
