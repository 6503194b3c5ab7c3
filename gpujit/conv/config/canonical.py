"""From the user's problem to a `Conv`: fold the spatial axes, assign A, B and C, and pick their types.

From `problem_t::init` (conv/jit/config.cpp) and what it calls in conv/jit/problem.cpp.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from math import prod

from gpujit.conv.config.tags import GivenLayouts, loads_nchw
from gpujit.conv.problem import Conv, is_int8, tensor_dims, tensor_type, unswapped_operands
from gpujit.errors import Declined
from gpujit.hw import Arch, Gpu
from gpujit.ir.layout import Layout
from gpujit.ir.types import BF16, F16, F32, F64, S32, TF32, Type
from gpujit.problem import Axis, BinaryPostOp, ConvProblem, PreluPostOp


def canonical_conv(problem: ConvProblem, gpu: Gpu, given: GivenLayouts) -> Conv:
    (d, h, w), dhw_map = fold_axes(problem, given)
    a, b, c = (tensor_type(problem, name) for name in unswapped_operands(problem))
    direction = problem.direction
    if direction.is_backward_weights:
        c = F32
    if a is b is c is F32 and not problem.attrs.fpmath.startswith("strict") and gpu.arch >= Arch.XEHPC:
        a = b = TF32
    conv = Conv(
        problem,
        direction.is_forward,
        direction.is_backward_data,
        direction.is_backward_weights,
        mb=problem.mb,
        g=problem.groups,
        ic=problem.ic // problem.groups,
        oc=problem.oc // problem.groups,
        d=d,
        h=h,
        w=w,
        dhw_map=dhw_map,
        ab_swap=False,
        a_type=a,
        b_type=b,
        c_type=c,
        acc_type=_accumulator(a, b, c),
    )
    return replace(conv, ab_swap=True, a_type=b, b_type=a) if _swaps(conv, gpu, given) else conv


def fold_axes(problem: ConvProblem, given: GivenLayouts) -> tuple[list[Axis], tuple[int, int, int]]:
    """The axes d, h and w, and which of them each of the problem's became (`normalize_shape`)."""
    axes = [*[Axis()] * (3 - len(problem.axes)), *problem.axes]
    pointwise = all(axis.kernel == axis.stride == 1 and axis.input == axis.output for axis in axes)
    if pointwise and _can_flatten(problem, given):
        if any(axis.padding for axis in axes):
            raise Declined("a 1x1 convolution keeps its size but has left padding")
        size = prod(axis.input for axis in axes)
        flat = [Axis(n, n, dilation=axis.dilation) for n, axis in zip((1, 1, size), axes, strict=True)]
        return flat, (2, 2, 2)
    present = [axis for axis in axes if axis != Axis()]
    # An absent axis goes where the next present one does.
    d, h, w = (min(3 - sum(axis != Axis() for axis in axes[i:]), 2) for i in range(3))
    return [*[Axis()] * (3 - len(present)), *present], (d, h, w)


def _can_flatten(problem: ConvProblem, given: Mapping[str, Layout | None]) -> bool:
    """Whether the spatial axes of every tensor can be read as one (`can_reduce_to_1d`)."""
    output = unswapped_operands(problem)[2]
    for name, layout in given.items():
        # Grouped weights count their input channels as spatial here, as they do in oneDNN.
        spatial = tensor_dims(problem, name)[2:]
        if sum(size != 1 for size in spatial) == 1:
            continue
        if layout and len(layout.blocks) == len(spatial) + 2 and not _is_spatially_dense(layout):
            return False
        if name == output and _post_ops_span_space(problem, spatial):
            return False
    return True


def _is_spatially_dense(plain: Layout) -> bool:
    blocks = sorted(plain.blocks)[2:]
    return all(outer.stride == inner.size * inner.stride for outer, inner in pairwise(blocks))


def _post_ops_span_space(problem: ConvProblem, spatial: tuple[int, ...]) -> bool:
    for op in problem.attrs.post_ops:
        if isinstance(op, BinaryPostOp | PreluPostOp) and (op.mask >> 2) % (1 << len(spatial)):
            return True
        # A binary operand counts as spanning every axis whose size it shares, even a size of 1.
        if isinstance(op, BinaryPostOp) and 1 in spatial:
            return True
    return False


def _accumulator(a: Type, b: Type, c: Type) -> Type:
    if is_int8(a) and is_int8(b):
        return S32
    if (a is b and a in (F16, BF16, TF32, F32)) or any(t.is_float and t.bits <= 8 for t in (a, b, c)):
        return F32
    if a is b is F64:
        return F64
    raise Declined(f"nothing multiplies {a} by {b}")


def _swaps(conv: Conv, gpu: Gpu, given: GivenLayouts) -> bool:
    """Whether to vectorise over M, as N is too short or M is the dense dimension.

    The sizes are the heuristics of `problem_t::init_transpose`.
    """
    attrs = conv.attrs
    if conv.is_dw or attrs.src_zero_points or attrs.wei_zero_points or attrs.dst_zero_points:
        return False
    few_outputs = conv.mb <= 8 and conv.oc <= 3
    if conv.is_bwd_w:
        return given["wei"] is None and few_outputs and conv.ic >= 16
    tiny = few_outputs and conv.ic <= 3
    if conv.is_fwd:
        tiny = (tiny and conv.w.kernel <= 2) or max(conv.ic, conv.oc) <= 2
    source = conv.operands[0]
    return (given["wei"] is None and tiny) or loads_nchw(conv, gpu, source, given[source])
