"""What a case has that it could do without, such as a bias or padding, and the case without each.

The names are users': triage prints them as what a failure needs, and a finding's rule lists them.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Final, TypeAlias

from gpujit.ir.types import F32, S32
from gpujit.problem import (
    Attributes,
    BinaryPostOp,
    EltwisePostOp,
    PostOp,
    PreluPostOp,
    Quantization,
    SumPostOp,
)
from harness.trials.steps import steps_of
from harness.trials.variant import TILING_KEYS, Variant

Simplifications: TypeAlias = Iterator[tuple[str, Variant]]

_PLAINEST_POST_OP: Final = EltwisePostOp("linear", 1.0, 1.0)  # changes every value, zero included
_CHANNELS: Final = 1 << 1  # in a mask
_TENSORS: Final = ("src", "wei", "dst")

TRAITS: Final = (
    *("post-ops", "sum with parameters", "post-op tensor", "post-op type or layout"),
    *("binary beyond channels", "prelu beyond channels", "soft_relu with an alpha", "a power of 0"),
    *(
        f"{form}{tensor} {attribute}"
        for attribute in ("scales", "zero points")
        for tensor in _TENSORS
        for form in ("", "per-channel ", "host-scalar ", "narrow ")
    ),
    *("fpmath", "acc-mode", "deterministic", "stochastic", "inputs not f32", "a dst type of its own"),
    *("averaging", "a layout other than axb", "a change of layout"),
    *("bias", "BWD_D", "BWD_W", "given layouts", "gaps in src", "gaps in wei", "gaps in dst", "groups"),
    *("several axes", "a window", "padding", "stride", "dilation"),
)
"""Beside these, each kind of post-op is one (`prelu post-op`), and so is each override (`cfg P=`)."""


def is_trait(name: str) -> bool:
    return name in TRAITS or bool(re.fullmatch(r"\w+ post-op|cfg [\w-]+=", name))


def traits_of(variant: Variant) -> frozenset[str]:
    return frozenset(trait for trait, _ in simplifications(variant))


def simplifications(variant: Variant) -> Simplifications:
    """Each trait, with the case that has lost one instance of it."""
    yield from _simpler_post_ops(variant)
    yield from _simpler_attributes(variant)
    yield from _simpler_types(variant)
    for trait, problem in steps_of(variant.problem).simpler(variant.problem):
        yield trait, replace(variant, problem=problem)
    yield from _simpler_axes(variant)
    for key in variant.settings:
        if key not in TILING_KEYS:
            yield f"cfg {key}=", variant.without(key)


def without_trait(variant: Variant, unwanted: str) -> Variant | None:
    """With no instance of it left, or None if oneDNN would refuse that case."""
    while simpler := [step for trait, step in simplifications(variant) if trait == unwanted]:
        if simpler[0] == variant:
            return None
        variant = simpler[0]
    return variant.checked()


def _simpler_post_ops(variant: Variant) -> Simplifications:
    ops = variant.problem.attrs.post_ops
    for index, op in enumerate(ops):
        before, after = ops[:index], ops[index + 1 :]
        yield "post-ops", variant.with_attributes(post_ops=before + after)
        for trait, simpler in _simpler_post_op(op):
            yield trait, variant.with_attributes(post_ops=(*before, simpler, *after))


def _simpler_post_op(op: PostOp) -> Iterator[tuple[str, PostOp]]:
    match op:
        case EltwisePostOp() if op != _PLAINEST_POST_OP:
            yield f"{op.alg} post-op", _PLAINEST_POST_OP
            if op.alg == "soft_relu" and op.alpha != 1:
                yield "soft_relu with an alpha", replace(op, alpha=1.0)
            if op.alg == "pow" and op.beta == 0:
                yield "a power of 0", replace(op, beta=1.0)
        case SumPostOp():
            yield "sum post-op", _PLAINEST_POST_OP
            if op != SumPostOp():
                yield "sum with parameters", SumPostOp()
        case PreluPostOp():
            yield from _simpler_operand("prelu", op)
        case BinaryPostOp():
            yield from _simpler_operand("binary", op)
            if op != (plain := BinaryPostOp(op.alg, F32, op.mask)):
                yield "post-op type or layout", plain


def _simpler_operand(name: str, op: BinaryPostOp | PreluPostOp) -> Iterator[tuple[str, PostOp]]:
    yield f"{name} post-op", _PLAINEST_POST_OP
    if op.mask:
        yield "post-op tensor", replace(op, mask=0)
    if op.mask & ~_CHANNELS:
        yield f"{name} beyond channels", replace(op, mask=op.mask & _CHANNELS)


def _simpler_attributes(variant: Variant) -> Simplifications:
    attrs, plain = variant.problem.attrs, Attributes()
    for suffix, usual_type in (("scales", F32), ("zero_points", S32)):
        for field in (f"{tensor}_{suffix}" for tensor in _TENSORS):
            given: Quantization | None = getattr(attrs, field)
            if given is None:
                continue
            name = field.replace("_", " ")
            forms: dict[str, Quantization | None] = {name: None}
            if given.mask:
                forms[f"per-channel {name}"] = replace(given, mask=0, value=2.0)
            if given.host_scalar:
                forms[f"host-scalar {name}"] = replace(given, host_scalar=False)
            if given.type is not usual_type:
                forms[f"narrow {name}"] = replace(given, type=usual_type)
            for trait, simpler in forms.items():
                yield trait, variant.with_attributes(**{field: simpler})
    for field in ("fpmath", "acc_mode", "deterministic", "stochastic"):
        if getattr(attrs, field) != getattr(plain, field):
            yield field.replace("_", "-"), variant.with_attributes(**{field: getattr(plain, field)})


def _simpler_types(variant: Variant) -> Simplifications:
    problem = variant.problem
    if any(type_ is not F32 for type_ in problem.types[:-1]):
        fields = [f"{name}_type" for name in _TENSORS if name in problem.tensors]
        yield "inputs not f32", variant.having(**dict.fromkeys(fields, F32))
    if problem.dst_type not in (F32, problem.src_type):
        yield "a dst type of its own", variant.having(dst_type=F32)
        yield "a dst type of its own", variant.having(dst_type=problem.src_type)


def _simpler_axes(variant: Variant) -> Simplifications:
    windows = variant.problem.windows
    for index, axis in enumerate(windows):
        if len(windows) > 1:
            yield "several axes", _without_axis(variant, index)
        if axis.kernel > 1:
            yield "a window", variant.with_window(index, kernel=1, dilation=0)
        if axis.padding or axis.right_padding > 0:
            yield "padding", variant.with_window(index, padding=0, right_padding=min(axis.right_padding, 0))
        if axis.stride > 1:
            yield "stride", variant.with_window(index, stride=1)
        if axis.dilation:
            yield "dilation", variant.with_window(index, dilation=0)


def _without_axis(variant: Variant, index: int) -> Variant:
    problem, before = variant.problem, (1 << (2 + index)) - 1  # a mask of the dimensions before it
    post_ops = []
    for op in problem.attrs.post_ops:
        if isinstance(op, BinaryPostOp | PreluPostOp):
            op = replace(op, mask=(op.mask & before) | ((op.mask >> 1) & ~before))
        post_ops.append(op)
    shorter = variant.having(axes=problem.axes[:index] + problem.axes[index + 1 :])
    return shorter.with_attributes(post_ops=tuple(post_ops))
