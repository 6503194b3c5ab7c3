"""The numbers of a case that can fall, and the order that says which of two cases is smaller."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from typing import Any, Final, NamedTuple

from gpujit.ir.layout import parse_sizes
from gpujit.problem import PoolProblem, Primitive, WeightedProblem
from harness.trials.traits import simplifications
from harness.trials.variant import Variant


class Knob(NamedTuple):
    name: str
    value: int
    least: int
    turned: Callable[[int], Variant]


def size_of(variant: Variant) -> tuple[int, ...]:
    """Fewer traits come first, since a reader has to think about each of them."""
    problem = variant.problem
    return (
        sum(1 for _ in simplifications(variant)),
        problem.flops,
        prod(problem.dst_shape),
        sum(knob.value for knob in shape_knobs(variant)),
        sum(knob.value - 1 for knob in tiling_knobs(variant)),
        prod(size for _, size in parse_sizes(variant.settings.get("i", ""))),
    )


def shape_knobs(variant: Variant) -> Iterator[Knob]:
    """Those that save the most work come first."""
    problem = variant.problem

    def along(index: int, field: str, sign: int = 1) -> Callable[[int], Variant]:
        return lambda value: variant.with_window(index, **{field: sign * value})

    letters = "dhw"[-len(problem.axes) :]
    yield Knob("mb", problem.mb, 1, lambda value: variant.having(mb=value))
    for index, axis in enumerate(problem.windows):
        yield Knob(f"positions along {letters[index]}", axis.output, 1, along(index, "output"))
    yield from _CHANNEL_KNOBS[problem.primitive](variant, problem)
    for index, (letter, axis) in enumerate(zip(letters, problem.windows, strict=True)):
        yield Knob(f"k{letter}", axis.kernel, 1, along(index, "kernel"))
        yield Knob(f"s{letter}", axis.stride, 1, along(index, "stride"))
        yield Knob(f"d{letter}", axis.dilation, 0, along(index, "dilation"))
        yield Knob(f"p{letter}", axis.padding, 0, along(index, "padding"))
        if axis.right_padding >= 0:
            yield Knob(f"right padding of {letter}", axis.right_padding, 0, along(index, "right_padding"))
        else:
            yield Knob(f"unread end of {letter}", -axis.right_padding, 0, along(index, "right_padding", -1))


def _pooled_channels(variant: Variant, problem: PoolProblem) -> Iterator[Knob]:
    yield Knob("ic", problem.ic, 1, lambda value: variant.having(ic=value))


def _grouped_channels(variant: Variant, problem: WeightedProblem) -> Iterator[Knob]:
    groups = problem.groups
    suffix = " in a group" if groups > 1 else ""
    yield Knob("g", groups, 1, variant.with_groups)
    yield Knob(f"oc{suffix}", problem.oc // groups, 1, lambda value: variant.having(oc=value * groups))
    yield Knob(f"ic{suffix}", problem.ic // groups, 1, lambda value: variant.having(ic=value * groups))


_CHANNEL_KNOBS: Final[dict[Primitive, Callable[[Variant, Any], Iterator[Knob]]]] = {
    Primitive.CONV: _grouped_channels,
    Primitive.CONV_V2: _grouped_channels,
    Primitive.DECONV: _grouped_channels,
    Primitive.POOL: _pooled_channels,
}


def tiling_knobs(variant: Variant) -> Iterator[Knob]:
    """Only a tiler picks `i=`: with a register tile that none would, a kernel can fail for that alone."""
    settings = variant.settings

    def resized(key: str, dim: str, size: int) -> Variant:
        sizes = dict(parse_sizes(settings[key])) | {dim: size}
        text = "".join(f"{name}{n}" for name, n in sizes.items() if n != 1)
        return variant.with_settings(settings | {key: text or "x"})

    for key in ("u", "l", "T"):
        for dim, size in parse_sizes(settings.get(key, "")):
            yield Knob(f"{dim} in {key}=", size, 1, partial(resized, key, dim))
