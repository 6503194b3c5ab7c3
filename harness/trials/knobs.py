"""The numbers of a case that can fall, and the order that says which of two cases is smaller."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from math import prod
from typing import NamedTuple

from gpujit.ir.layout import parse_sizes
from harness.trials.steps import Count, steps_of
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
        prod((*problem.dst_shape[:2], *(axis.output for axis in problem.windows))),
        sum(knob.value for knob in shape_knobs(variant)),
        sum(knob.value - 1 for knob in tiling_knobs(variant)),
        prod(size for _, size in parse_sizes(variant.settings.get("i", ""))),
    )


def shape_knobs(variant: Variant) -> Iterator[Knob]:
    """Those that save the most work come first."""
    problem = variant.problem

    def along(index: int, field: str, sign: int = 1) -> Callable[[int], Variant]:
        return lambda value: variant.with_window(index, **{field: sign * value})

    def recounted(count: Count, value: int) -> Variant:
        return replace(variant, problem=count.changed(value))

    positions, covered = "io" if problem.is_transposed else "oi"
    letters = "dhw"[-len(problem.axes) :]
    yield Knob("mb", problem.mb, 1, lambda value: variant.having(mb=value))
    for index, axis in enumerate(problem.windows):
        yield Knob(positions + letters[index], axis.output, 1, along(index, "output"))
    for count in steps_of(problem).counts(problem):
        yield Knob(count.name, count.value, 1, partial(recounted, count))
    for index, (letter, axis) in enumerate(zip(letters, problem.windows, strict=True)):
        yield Knob(f"k{letter}", axis.kernel, 1, along(index, "kernel"))
        yield Knob(f"s{letter}", axis.stride, 1, along(index, "stride"))
        yield Knob(f"d{letter}", axis.dilation, 0, along(index, "dilation"))
        yield Knob(f"p{letter}", axis.padding, 0, along(index, "padding"))
        if axis.right_padding >= 0:
            yield Knob(f"right padding of {letter}", axis.right_padding, 0, along(index, "right_padding"))
        else:
            yield Knob(
                f"unread end of {covered}{letter}", -axis.right_padding, 0, along(index, "right_padding", -1)
            )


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
