"""Problems that oneDNN turns away before any implementation sees them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gpujit.ir.types import BF8, F32, HF8, S8, S32, U8
from gpujit.problem import (
    Attributes,
    BinaryPostOp,
    ConvProblem,
    EltwisePostOp,
    PoolProblem,
    PreluPostOp,
    Problem,
    SumPostOp,
)
from harness.corpus.tags import tag_fits
from harness.status import Status


class Refusal(NamedTuple):
    status: Status
    reason: str


def find_refusal(problem: Problem) -> Refusal | None:
    """Why this problem cannot be built on any GPU, if there is a reason."""
    if isinstance(problem, ConvProblem):
        invalid, skipped = _invalid_conv(problem), _unsupported_conv(problem)
    else:
        invalid, skipped = _invalid_pool(problem), _unsupported_pool(problem)
    # benchdnn skips before it asks oneDNN whether the arguments are valid.
    if reason := next(skipped, None):
        return Refusal(Status.SKIPPED, reason)
    if reason := next(invalid, None) or next(_invalid_post_ops(problem), None):
        return Refusal(Status.INVALID_ARGUMENTS, reason)
    if problem.mb == 0:
        return Refusal(Status.SKIPPED, "the tensors are empty, so oneDNN builds no kernel")
    return None


def _invalid_conv(problem: ConvProblem) -> Iterator[str]:
    if problem.ic % problem.groups or problem.oc % problem.groups:
        yield f"the channels do not divide into {problem.groups} groups"
    for axis in problem.axes:
        if axis.padding < 0 or axis.right_padding <= -axis.stride:
            yield "the output is too small for the input"
    if (points := problem.attrs.dst_zero_points) and points.type is not S32:
        yield "the zero points of dst must be s32"
    is_u8_backward = problem.direction.is_backward_data and problem.wei_type is U8
    if is_u8_backward and {problem.src_type, problem.dst_type} <= {F32, S32, S8, U8}:
        yield f"backward by data has no accumulator for u8 weights and {problem.src_type} src"
    ndims = len(problem.axes) + 2
    for name, tag, strides, rank in (
        ("src", problem.src_tag, problem.src_strides, ndims),
        ("wei", problem.wei_tag, problem.wei_strides, ndims + problem.has_groups),
        ("dst", problem.dst_tag, problem.dst_strides, ndims),
    ):
        if not tag_fits(tag, rank):
            yield f"the tag {tag} does not fit the {rank} dimensions of {name}"
        if strides and len(strides) != rank:
            yield f"{len(strides)} strides do not fit the {rank} dimensions of {name}"
        elif strides and _overlaps(getattr(problem, f"{name}_shape"), strides):
            yield f"the strides of {name} make its elements overlap"


def _overlaps(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    least = 1
    for stride, size in sorted(zip(strides, shape, strict=True)):
        if size > 1:
            if stride < least:
                return True
            least = stride * size
    return False


def _invalid_pool(problem: PoolProblem) -> Iterator[str]:
    for axis in problem.axes:
        if axis.padding < 0 or axis.right_padding < -axis.stride:
            yield "the output is too small for the input"
        if problem.alg == "avg_np" and axis.dilation >= axis.input:
            yield "a dilated window can miss the input, leaving nothing to average"
    if not tag_fits(problem.tag, len(problem.axes) + 2):
        yield f"the tag {problem.tag} does not fit the {len(problem.axes) + 2} dimensions of src"
    if problem.tag == "any" and problem.direction.is_forward:
        yield "the source of a pooling cannot have the tag any"


def _invalid_post_ops(problem: Problem) -> Iterator[str]:
    for op in problem.attrs.post_ops:
        if isinstance(op, BinaryPostOp) and not tag_fits(op.tag, len(problem.axes) + 2):
            yield f"the tag {op.tag} of the {op.alg} post-op does not fit dst"
        if isinstance(op, EltwisePostOp):
            if op.alg.startswith("clip") and op.beta < op.alpha:
                yield f"the bounds of {op.alg} are in the wrong order"
            if op.alg in ("relu_dst", "elu_dst") and op.alpha < 0:
                yield f"{op.alg} needs an alpha of at least 0"


def _is_quantized(attrs: Attributes) -> bool:
    scales = attrs.src_scales, attrs.wei_scales, attrs.dst_scales
    return any(scales) or any((attrs.src_zero_points, attrs.wei_zero_points, attrs.dst_zero_points))


def _unsupported_conv(problem: ConvProblem) -> Iterator[str]:
    attrs = problem.attrs
    if problem.alg == "wino":
        yield "the IR generator has no Winograd convolution"
    if not problem.direction.is_forward:
        if attrs.post_ops or _is_quantized(attrs):
            yield "oneDNN takes no post-ops, scales or zero points in backward convolution"
        return
    if attrs.acc_mode not in ("strict", "relaxed", "any"):
        yield f"oneDNN does not take the accumulation mode {attrs.acc_mode} in forward convolution"
    narrow = (S8, U8, BF8, HF8)
    if _is_quantized(attrs) and problem.src_type not in narrow and problem.dst_type not in (*narrow, S32):
        yield "oneDNN takes scales and zero points only with an integer or f8 src or dst"
    for name, given, masks in (
        ("src scales", attrs.src_scales, (0,)),
        ("wei scales", attrs.wei_scales, (0, 3 if problem.has_groups else 1)),
        ("dst scales", attrs.dst_scales, (0, 2)),
        ("src zero points", attrs.src_zero_points, (0, 2)),
        ("wei zero points", attrs.wei_zero_points, (0,)),
        ("dst zero points", attrs.dst_zero_points, (0, 2)),
    ):
        if given and given.mask not in masks:
            yield f"oneDNN does not take {name} with mask {given.mask}"
    for op in attrs.post_ops:
        if isinstance(op, SumPostOp) and op.type and op.type.bits != problem.dst_type.bits:
            yield "the type of a sum post-op must be as wide as that of dst"


def _unsupported_pool(problem: PoolProblem) -> Iterator[str]:
    attrs = problem.attrs
    if _is_quantized(attrs) or any(isinstance(op, SumPostOp | PreluPostOp) for op in attrs.post_ops):
        yield "oneDNN takes only eltwise and binary post-ops in pooling"
    if attrs.post_ops and not problem.direction.is_forward:
        yield "oneDNN takes no post-ops in backward pooling"
    if problem.alg == "avg_np" and any(max(a.padding, a.right_padding) >= a.kernel for a in problem.axes):
        yield "a window lies wholly in the padding, leaving nothing to average"
