"""The ways to make a case simpler, and the order that says which of two is smaller.

A case has traits, which it can lose (a bias, padding, a cfg override), and knobs, which are numbers
that can fall (the batch, a kernel's width, a tile's size).
"""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, Final, NamedTuple

from gpujit.hw import Gpu
from gpujit.ir.layout import parse_sizes
from gpujit.ir.types import F32, S32
from gpujit.problem import (
    Attributes,
    Axis,
    BinaryPostOp,
    Direction,
    EltwisePostOp,
    PoolProblem,
    PostOp,
    PreluPostOp,
    Primitive,
    Problem,
    Quantization,
    SumPostOp,
    WeightedProblem,
)
from harness.corpus import format_problem, parse_entry
from harness.errors import InputError

_TILING_KEYS: Final = ("l", "T", "i", "cuts")
_PLAINEST_POST_OP: Final = EltwisePostOp("linear", 1.0, 1.0)  # changes every value, zero included


@dataclass(frozen=True, slots=True)
class Variant:
    problem: Problem
    gpu: Gpu
    cfg: str = ""

    @property
    def command(self) -> str:
        """A shell line, which a batch file also takes as it is."""
        cfg = ["--cfg", self.cfg] if self.cfg else []
        return shlex.join(
            ["gpujit", "run", "--gpu", self.gpu.name, *cfg, *format_problem(self.problem).split()]
        )

    @property
    def settings(self) -> dict[str, str]:
        """The cfg's `key=value` words. A v2 descriptor is one whole, and has none."""
        return {} if "--" in self.cfg else dict(word.partition("=")[::2] for word in self.cfg.split())

    def with_settings(self, settings: dict[str, str]) -> Variant:
        return replace(self, cfg=" ".join(f"{key}={value}" for key, value in settings.items()))

    def without(self, *keys: str) -> Variant:
        return self.with_settings({key: value for key, value in self.settings.items() if key not in keys})

    def untiled(self) -> Variant:
        """With the tiling left to our tiler."""
        return self.without(*_TILING_KEYS)

    def having(self, **fields: Any) -> Variant:
        return replace(self, problem=replace(self.problem, **fields))

    def with_windows(self, windows: tuple[Axis, ...]) -> Variant:
        return self.having(axes=_STEPS[self.problem.primitive].axes_of(windows))

    def checked(self) -> Variant | None:
        """As its command would be read, or None if oneDNN would refuse it."""
        try:
            entry = parse_entry(format_problem(self.problem))
        except InputError:
            return None
        return None if entry.status else replace(self, problem=entry.problem)


class Knob(NamedTuple):
    name: str
    value: int
    least: int
    turned: Callable[[int], Variant]


class _Steps(NamedTuple):
    """The ways to shrink that are one primitive's own."""

    simpler: Callable[[Variant, Any], Iterator[tuple[str, Variant]]]
    channel_knobs: Callable[[Variant, Any], Iterator[Knob]]
    axes_of: Callable[[tuple[Axis, ...]], tuple[Axis, ...]] = tuple  # the inverse of `Problem.windows`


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


def traits_of(variant: Variant) -> frozenset[str]:
    return frozenset(trait for trait, _ in simplifications(variant))


def simplifications(variant: Variant) -> Iterator[tuple[str, Variant]]:
    """Each trait, with the case that has lost one instance of it."""
    yield from _simpler_attributes(variant)
    yield from _simpler_types(variant)
    yield from _STEPS[variant.problem.primitive].simpler(variant, variant.problem)
    yield from _simpler_axes(variant)
    for key in variant.settings:
        if key not in _TILING_KEYS:
            yield f"cfg {key}=", variant.without(key)


def stripped_to(variant: Variant, kept: frozenset[str]) -> Variant:
    """With as few traits as it can have beside `kept`."""
    while True:
        steps = (step.checked() for trait, step in simplifications(variant) if trait not in kept)
        size = size_of(variant)
        simpler = next(
            (step for step in steps if step and size_of(step) < size and kept <= traits_of(step)), None
        )
        if simpler is None:
            return variant
        variant = simpler


def _simpler_attributes(variant: Variant) -> Iterator[tuple[str, Variant]]:
    attrs, plain = variant.problem.attrs, Attributes()

    def having(**fields: Any) -> Variant:
        return variant.having(attrs=replace(attrs, **fields))

    for index, op in enumerate(attrs.post_ops):
        before, after = attrs.post_ops[:index], attrs.post_ops[index + 1 :]
        yield "post-ops", having(post_ops=before + after)
        for trait, simpler in _simpler_post_ops(op):
            yield trait, having(post_ops=(*before, simpler, *after))
    for suffix, usual_type in (("scales", F32), ("zero_points", S32)):
        for field in (f"{tensor}_{suffix}" for tensor in ("src", "wei", "dst")):
            given: Quantization | None = getattr(attrs, field)
            if given is None:
                continue
            name = field.replace("_", " ")
            yield name, having(**{field: None})
            if given.mask:
                yield f"per-channel {name}", having(**{field: replace(given, mask=0, value=2.0)})
            if given.host_scalar:
                yield f"host-scalar {name}", having(**{field: replace(given, host_scalar=False)})
            if given.type is not usual_type:
                yield f"narrow {name}", having(**{field: replace(given, type=usual_type)})
    for field in ("fpmath", "acc_mode", "deterministic", "stochastic"):
        if getattr(attrs, field) != getattr(plain, field):
            yield field.replace("_", "-"), having(**{field: getattr(plain, field)})


def _simpler_post_ops(op: PostOp) -> Iterator[tuple[str, PostOp]]:
    if isinstance(op, EltwisePostOp):
        if op != _PLAINEST_POST_OP:
            yield f"{op.alg} post-op", _PLAINEST_POST_OP
    elif isinstance(op, SumPostOp):
        yield "sum post-op", _PLAINEST_POST_OP
        if op != SumPostOp():
            yield "sum with parameters", SumPostOp()
    else:
        yield f"{'binary' if isinstance(op, BinaryPostOp) else 'prelu'} post-op", _PLAINEST_POST_OP
        if op.mask:
            yield "post-op tensor", replace(op, mask=0)
        if isinstance(op, BinaryPostOp) and (op.type, op.tag, op.strides) != (F32, "any", ()):
            yield "post-op type or layout", replace(op, type=F32, tag="any", strides=())


def _simpler_types(variant: Variant) -> Iterator[tuple[str, Variant]]:
    problem = variant.problem
    types = [f"{name}_type" for name in problem.tensors if name != "bia"]
    if any(kind is not F32 for kind in problem.types[:-1]):
        yield "inputs not f32", variant.having(**dict.fromkeys(types, F32))
    if problem.dst_type not in (F32, problem.src_type):
        yield "a dst type of its own", variant.having(dst_type=F32)
        yield "a dst type of its own", variant.having(dst_type=problem.src_type)


def _simpler_pooling(variant: Variant, problem: PoolProblem) -> Iterator[tuple[str, Variant]]:
    if problem.alg != "max":
        yield "averaging", variant.having(alg="max")
    if problem.tag != "axb":
        yield "a layout other than axb", variant.having(tag="axb")
    if problem.dst_tag != "any":
        yield "a change of layout", variant.having(dst_tag="any")


def _simpler_weighted(variant: Variant, problem: WeightedProblem) -> Iterator[tuple[str, Variant]]:
    if problem.bia_type:
        direction = problem.direction.without_bias
        yield "bias", variant.having(bia_type=None, direction=direction)
    if not problem.direction.is_forward:
        forward = Direction.FWD_B if problem.bia_type else Direction.FWD_D
        yield problem.direction.family, variant.having(direction=forward)
    for name, tensor in problem.tensors.items():
        if tensor.tag != "any" or tensor.strides:
            yield "given layouts", variant.having(**{f"{name}_tag": "any", f"{name}_strides": ()})
    if problem.has_groups:
        yield "groups", _without_groups(variant, problem)


def _without_groups(variant: Variant, problem: WeightedProblem) -> Variant:
    attrs = problem.attrs
    if attrs.wei_scales and attrs.wei_scales.mask:
        attrs = replace(attrs, wei_scales=replace(attrs.wei_scales, mask=1))
    one = _with_groups(variant, problem, 1)
    return one.having(has_groups=False, wei_tag="any", wei_strides=(), attrs=attrs)


def _with_groups(variant: Variant, problem: WeightedProblem, groups: int) -> Variant:
    ic, oc = (channels // problem.groups * groups for channels in (problem.ic, problem.oc))
    return variant.having(groups=groups, ic=ic, oc=oc)


def _simpler_axes(variant: Variant) -> Iterator[tuple[str, Variant]]:
    axes = variant.problem.windows
    for index, axis in enumerate(axes):
        if len(axes) > 1:
            yield "several axes", _without_axis(variant, index)
        reshaped = partial(_reshaped, variant, index)
        if axis.kernel > 1:
            yield "a window", reshaped(kernel=1, dilation=0)
        if axis.padding or axis.right_padding > 0:
            yield "padding", reshaped(padding=0, right_padding=min(axis.right_padding, 0))
        if axis.stride > 1:
            yield "stride", reshaped(stride=1)
        if axis.dilation:
            yield "dilation", reshaped(dilation=0)


def _without_axis(variant: Variant, index: int) -> Variant:
    problem, kept = variant.problem, (1 << 2 + index) - 1
    post_ops = tuple(
        replace(op, mask=op.mask & kept | op.mask >> 1 & ~kept)
        if isinstance(op, BinaryPostOp | PreluPostOp)
        else op
        for op in problem.attrs.post_ops
    )
    axes = problem.axes[:index] + problem.axes[index + 1 :]
    return variant.having(axes=axes, attrs=replace(problem.attrs, post_ops=post_ops))


def _reshaped(variant: Variant, index: int, right_padding: int | None = None, **fields: int) -> Variant:
    """The input is whatever gives this output, so that no change adds padding on the right."""
    axes = variant.problem.windows
    old, new = axes[index], replace(axes[index], **fields)
    left, right = new.padding, old.right_padding if right_padding is None else right_padding
    if max(old.padding, old.right_padding) < old.extent:  # every window still touches the input
        left, right = min(left, new.extent - 1), min(right, new.extent - 1)
    size = (new.output - 1) * new.stride + new.extent - left - max(right, 1 - new.stride)
    axis = Axis(max(size, 1), new.output, new.kernel, new.stride, left, new.dilation)
    return variant.with_windows((*axes[:index], axis, *axes[index + 1 :]))


def shape_knobs(variant: Variant) -> Iterator[Knob]:
    """Those that save the most work come first."""
    problem = variant.problem

    def along(index: int, field: str, sign: int = 1) -> Callable[[int], Variant]:
        return lambda n: _reshaped(variant, index, **{field: sign * n})

    axes = list(zip(range(3), "dhw"[-len(problem.axes) :], problem.windows, strict=False))
    # The kernel's positions are those of dst, or of src where the problem is transposed.
    positions, covered = "oi" if problem.windows == problem.axes else "io"
    yield Knob("mb", problem.mb, 1, lambda n: variant.having(mb=n))
    for index, letter, axis in axes:
        yield Knob(positions + letter, axis.output, 1, along(index, "output"))
    yield from _STEPS[problem.primitive].channel_knobs(variant, problem)
    for index, letter, axis in axes:
        yield Knob(f"k{letter}", axis.kernel, 1, along(index, "kernel"))
        yield Knob(f"s{letter}", axis.stride, 1, along(index, "stride"))
        yield Knob(f"d{letter}", axis.dilation, 0, along(index, "dilation"))
        yield Knob(f"p{letter}", axis.padding, 0, along(index, "padding"))
        right = axis.right_padding
        name = f"right padding of {letter}" if right >= 0 else f"unread end of {covered}{letter}"
        yield Knob(name, abs(right), 0, along(index, "right_padding", 1 if right >= 0 else -1))


def _pooling_channels(variant: Variant, problem: PoolProblem) -> Iterator[Knob]:
    yield Knob("ic", problem.ic, 1, lambda n: variant.having(ic=n))


def _weighted_channels(variant: Variant, problem: WeightedProblem) -> Iterator[Knob]:
    groups = problem.groups
    yield Knob("g", groups, 1, partial(_with_groups, variant, problem))
    suffix = " in a group" if groups > 1 else ""
    yield Knob(f"oc{suffix}", problem.oc // groups, 1, lambda n: variant.having(oc=n * groups))
    yield Knob(f"ic{suffix}", problem.ic // groups, 1, lambda n: variant.having(ic=n * groups))


def _transposed(windows: tuple[Axis, ...]) -> tuple[Axis, ...]:
    return tuple(axis.transposed for axis in windows)


_STEPS: Final = {
    Primitive.CONV: _Steps(_simpler_weighted, _weighted_channels),
    Primitive.CONV_V2: _Steps(_simpler_weighted, _weighted_channels),
    Primitive.DECONV: _Steps(_simpler_weighted, _weighted_channels, _transposed),
    Primitive.POOL: _Steps(_simpler_pooling, _pooling_channels),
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
    if settings.get("cuts", "").isdecimal():
        yield Knob("cuts", int(settings["cuts"]) + 1, 1, lambda n: replace(variant, cfg=f"cuts={n - 1}"))
