"""Rarer features that the generator adds to an ordinary convolution, one at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random
from typing import Any, Final

from gpujit.conv.problem import tensor_dims
from gpujit.ir.types import BF16, F16, F32, F64, S8, S32, U8
from gpujit.problem import (
    Attributes,
    BinaryPostOp,
    ConvProblem,
    EltwisePostOp,
    PostOp,
    PreluPostOp,
    Quantization,
    SumPostOp,
)

_ELTWISE: Final = (
    EltwisePostOp("sqrt"),
    EltwisePostOp("log"),
    EltwisePostOp("pow", 0.5, 2),
    EltwisePostOp("linear", -1, 0),
    EltwisePostOp("clip", 1, 5),
)


def for_v2(problem: ConvProblem) -> ConvProblem:
    attrs = replace(problem.attrs, src_zero_points=None, wei_zero_points=None, dst_zero_points=None)
    return replace(problem, v2=True, attrs=attrs)


def _with_gaps(problem: ConvProblem, rng: Random) -> ConvProblem:
    """One tensor is a window into a larger one."""
    name, is_channels_last = rng.choice(("src", "dst", "wei")), rng.random() < 0.75
    shape = tensor_dims(problem, name)
    spatial = range(len(shape) - 1, 1, -1)
    order = (1, *spatial, 0) if is_channels_last else (*spatial, 1, 0)
    strides, step, widened = [0] * len(shape), 1, rng.choice(order[:-1])
    for dim in order:
        strides[dim] = step
        step *= shape[dim] + rng.choice((1, 3, 16, shape[dim])) * (dim == widened)
    tag = "axb" if is_channels_last else "abx"
    fields: dict[str, Any] = {"src_tag": tag, "dst_tag": tag}
    fields |= {f"{name}_tag": "any", f"{name}_strides": tuple(strides)}
    return replace(problem, **fields)


def _with_mixed_layouts(problem: ConvProblem, rng: Random) -> ConvProblem:
    """The generator takes a blocked layout only if it would have chosen that one, so those are few."""
    blocked = "aBx32b" if problem.src_type.size == 1 else "aBx16b"
    src_tag, dst_tag = rng.sample(("any", "abx", "axb", rng.choice(("any", "abx", blocked))), 2)
    wei_tag = rng.choice(("any", "abx", "axcb" if problem.has_groups else "axb"))
    return replace(problem, src_tag=src_tag, wei_tag=wei_tag, dst_tag=dst_tag)


def _with_odd_axis(problem: ConvProblem, rng: Random) -> ConvProblem:
    """A long kernel or stride, or windows that lie wholly in the padding."""
    axes, index = list(problem.axes), rng.randrange(len(problem.axes))
    axis = replace(axes[index], kernel=rng.choice((1, 2, 4, 6, 11)), stride=rng.choice((1, 2, 4, 5, 9)))
    left, right = (rng.randint(0, axis.extent + 2) for _ in range(2))
    size = max(axis.input, axis.extent - left - right)
    output = (left + size + right - axis.extent) // axis.stride + 1
    axes[index] = replace(axis, input=size, output=output, padding=left)
    return replace(problem, axes=tuple(axes))


def _with_narrow_bias(problem: ConvProblem, rng: Random) -> ConvProblem:
    if problem.bia_type in (None, F64):
        return problem
    is_int = problem.src_type.is_int
    return replace(problem, bia_type=rng.choice((S32, S8, U8, BF16, F16)) if is_int else problem.src_type)


def _with_mode(problem: ConvProblem, rng: Random) -> ConvProblem:
    attrs = problem.attrs
    modes = [replace(attrs, deterministic=True), replace(attrs, fpmath=rng.choice(("bf16", "f16", "any")))]
    if problem.direction.is_forward and problem.dst_type.is_float:
        modes.append(replace(attrs, stochastic=True))
    return replace(problem, attrs=rng.choice(modes))


def _with_rare_post_op(problem: ConvProblem, rng: Random) -> ConvProblem:
    if not problem.direction.is_forward or problem.src_type is F64:
        return problem
    alg, kind = rng.choice(("add", "mul", "ge", "lt", "ne")), rng.choice((F32, BF16, U8, S32))
    mask = rng.randrange(2 ** len(problem.dst_shape))
    choices: list[PostOp] = [rng.choice(_ELTWISE), BinaryPostOp(alg, kind, mask, rng.choice(("any", "abx")))]
    choices.append(PreluPostOp(mask))
    if problem.src_type.is_int and problem.dst_type in (S8, U8):
        choices.append(SumPostOp(2.0, rng.choice((0, 3)), rng.choice((S8, U8))))
    return replace(problem, attrs=replace(problem.attrs, post_ops=(rng.choice(choices),)))


def _with_narrow_quantization(problem: ConvProblem, rng: Random) -> ConvProblem:
    def retyped(name: str, given: Quantization) -> Quantization:
        return replace(given, type=rng.choice((F16, BF16) if name.endswith("scales") else (S8, U8)))

    names = ("src_scales", "wei_scales", "dst_scales", "src_zero_points", "dst_zero_points")
    fields: dict[str, Any] = {n: retyped(n, given) for n in names if (given := getattr(problem.attrs, n))}
    attrs: Attributes = replace(problem.attrs, **fields)
    return replace(problem, attrs=attrs)


TWISTS: Final[Sequence[Callable[[ConvProblem, Random], ConvProblem]]] = (
    _with_gaps,
    _with_mixed_layouts,
    _with_odd_axis,
    _with_odd_axis,
    _with_narrow_bias,
    _with_mode,
    _with_rare_post_op,
    _with_narrow_quantization,
)
