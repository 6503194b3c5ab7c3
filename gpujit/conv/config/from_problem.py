"""All that follows from the problem and the GPU alone: instruction, SIMD width, layouts, zero points.

From `init_pd_time_cfg` in conv/jit/config.cpp, where the other functions named here are too.
"""

from __future__ import annotations

import re
from dataclasses import replace
from math import lcm, prod

from gpujit.arith import round_up
from gpujit.conv.config.canonical import canonical_conv
from gpujit.conv.config.fields import Blocks, BwdDOptimize, Fma, Overrides, Setup, Tensor, ZeroPoints
from gpujit.conv.config.normalization import normalize_layout
from gpujit.conv.config.support import check_supported
from gpujit.conv.config.tags import AS_GIVEN, GivenLayouts, Tags, choose_tags
from gpujit.conv.problem import (
    LAYOUT_DIMS,
    Conv,
    is_fp4,
    is_fp8,
    is_int8,
    is_small,
    tensor_dims,
    tensor_type,
    zero_point_problem,
)
from gpujit.errors import BadConfig, Declined
from gpujit.hw import Gpu
from gpujit.ir.layout import DIMS, Layout
from gpujit.ir.types import BF16, F16, F32, F64, TF32, Type
from gpujit.problem import Attributes, BinaryPostOp, ConvProblem, PreluPostOp, Quantization
from gpujit.repairs import Repair
from gpujit.tensor.operands import strided_layout
from gpujit.tensor.tags import as_described, matches_tag, tag_blocks, tag_layout, user_layout


def make_setup(problem: ConvProblem, gpu: Gpu, overrides: Overrides) -> Setup:
    """Raises `Declined` for a problem that oneDNN's generator leaves to another implementation."""
    given = _given_layouts(problem)
    setup = _set_up(problem, gpu, overrides, given)
    return replace(setup, zero_points=_zero_points(setup, free_weights=given["wei"] is None))


def described_dst(problem: ConvProblem) -> Layout | None:
    """The layout in the memory descriptor of dst, unless that is left to the kernel."""
    return _spread_channels_last(problem, _given_layouts(problem))["dst"]


def _given_layouts(problem: ConvProblem) -> GivenLayouts:
    return {
        "src": given_layout(problem, "src", problem.src_tag, problem.src_strides),
        "wei": given_layout(problem, "wei", problem.wei_tag, problem.wei_strides),
        "dst": given_layout(problem, "dst", problem.dst_tag, problem.dst_strides),
    }


def given_layout(problem: ConvProblem, name: str, tag: str, strides: tuple[int, ...] = ()) -> Layout | None:
    type_, dims = tensor_type(problem, name), tensor_dims(problem, name)
    if strides:
        return strided_layout(type_, dims, strides)
    return None if tag == "any" else user_layout(type_, dims, tag)


def _set_up(problem: ConvProblem, gpu: Gpu, overrides: Overrides, given: GivenLayouts) -> Setup:
    if 0 in problem.src_shape + problem.wei_shape + problem.dst_shape:
        raise Declined("a tensor is empty")
    conv = canonical_conv(problem, gpu, given)
    check_supported(conv, gpu)
    fma = _fma(conv, gpu, overrides.fma)
    if fma is Fma.MAD and problem.attrs.wei_zero_points:
        raise Declined("oneDNN fails to create a mad kernel with a zero point of the weights")
    simd = overrides.simd or _simd(conv, gpu, fma)
    if fma.is_systolic and simd != _simd(conv, gpu, fma):
        raise BadConfig(f"simd={simd}: dpas on {gpu.name} has {_simd(conv, gpu, fma)} lanes")
    vec_size = _vec_size(conv, gpu, fma, simd)

    given = _spread_channels_last(problem, given)
    tags = choose_tags(conv, gpu, fma, vec_size, given)
    tensors = {}
    for name in ("src", "dst", "wei"):
        forced = overrides.tags.get(name)
        tensors[name] = _tensor(
            conv, name, _checked(conv, name, forced) if forced else tags[name], given[name]
        )
    pad_blocks = Blocks()
    for name, tensor in tensors.items():
        for dim, letter in zip(LAYOUT_DIMS[name][:3], DIMS, strict=False):
            pad_blocks[dim] = lcm(pad_blocks[dim], tensor.layout.inner_block(letter, inner_only=False))

    atomics = overrides.global_reduction
    return Setup(
        conv,
        gpu,
        overrides,
        fma,
        simd,
        vec_size,
        **tensors,
        bia=_bias(conv),
        zero_points=ZeroPoints(),
        global_reduction=_may_use_atomics(conv, gpu) if atomics is None else atomics,
        bwd_d_optimize=overrides.bwd_d_optimize or _bwd_d_optimize(conv),
        pad_slm=overrides.pad_slm is not False,
        pad_blocks=pad_blocks,
    )


def _may_use_atomics(conv: Conv, gpu: Gpu) -> bool:
    """Whether a sum may be split across thread groups (`init_global_reduction`)."""
    return not conv.attrs.deterministic and (conv.acc_type is not F64 or gpu.has_f64_atomics)


def _usable_fmas(a: Type, b: Type, gpu: Gpu) -> list[Fma]:
    """The instructions that multiply these types, the fastest first (`get_supported_fma_kind`)."""
    int8 = is_int8(a) and is_int8(b)
    narrow_floats = a.is_float and b.is_float and a.bits == b.bits <= 8
    has_dpas = gpu.has_systolic and (int8 or narrow_floats or (a is b and a in (F16, BF16, TF32)))
    usable = {
        Fma.DPASW: has_dpas and gpu.has_dpasw,
        Fma.DPAS: has_dpas,
        Fma.DP4A: int8,
        Fma.MAD: int8 or a is b or has_dpas,
    }
    return [fma for fma, is_usable in usable.items() if is_usable]


def _fma(conv: Conv, gpu: Gpu, forced: Fma | None) -> Fma:
    a, b = conv.a_type, conv.b_type
    usable = _usable_fmas(a, b, gpu)
    if forced and forced not in usable:
        raise BadConfig(f"fma={forced.value}: {gpu.name} cannot multiply {a} by {b} with it")
    if not forced and _too_narrow_for_dot_products(conv):
        return Fma.MAD
    if not usable:
        raise Declined(f"nothing multiplies {a} by {b}")
    return forced or usable[0]


def _too_narrow_for_dot_products(conv: Conv) -> bool:
    """The heuristic `should_use_mad`."""
    if conv.is_dw or conv.is_bwd_w:
        return conv.is_dw
    row, widest = conv.w.kernel * (conv.ic if conv.is_fwd else conv.oc), max(conv.ic, conv.oc)
    return (widest <= 2 or (widest == 3 and row <= 10)) and (conv.mb < 8 or conv.g > 1)


def _simd(conv: Conv, gpu: Gpu, fma: Fma) -> int:
    """A hardware limit: dot products fill one register, and `mad` two."""
    if fma.is_dot_product:
        return gpu.grf_size // 4
    lane_bytes = 2 if is_fp8(conv.a_type) or is_fp8(conv.b_type) else conv.acc_type.size
    return min(32, 2 * gpu.grf_size // lane_bytes)


def _vec_size(conv: Conv, gpu: Gpu, fma: Fma, simd: int) -> int:
    """The lanes of one multiply: fewer than `simd` where they would mostly be padding (`init_vec_size`)."""
    size = simd
    if fma is Fma.MAD:
        one_register = gpu.grf_size // conv.acc_type.size
        length = conv.by_direction(conv.mb, conv.mb, conv.ic) if conv.ab_swap else conv.oc
        if conv.is_bwd_d or round_up(length, one_register) < simd:
            size = one_register
    if conv.is_bwd_w and not fma.is_systolic:
        size = min(size, 8 if conv.acc_type is F64 else 16)
    return size


def _bwd_d_optimize(conv: Conv) -> BwdDOptimize:
    """The heuristic `bwd_d_optimize_kind_hint`."""
    if not conv.is_bwd_d or conv.is_stride1 or any(axis.dilation for axis in conv.axes.values()):
        return BwdDOptimize.NONE
    if conv.w.input % conv.w.stride or (conv.mb < 16 and conv.w.stride <= 8):
        return BwdDOptimize.SKIP_STRIDED_DH
    # A reproduced fault: the next kind permutes the columns, and the operands of post-ops do not follow.
    if Repair.KEEP_COLUMNS_IN_ORDER.is_on and _has_operand_by_column(conv):
        return BwdDOptimize.SKIP_STRIDED_DH
    return BwdDOptimize.SKIP_STRIDED_DHW


def _has_operand_by_column(conv: Conv) -> bool:
    """Any axis in space can become the columns."""
    return any(isinstance(op, BinaryPostOp | PreluPostOp) and op.mask >> 2 for op in conv.attrs.post_ops)


def _spread_channels_last(problem: ConvProblem, given: GivenLayouts) -> GivenLayouts:
    """An `any` follows the other activations to channels-last, unless those are a network's input."""

    def is_channels_last(name: str) -> bool:
        layout = given[name]
        return layout is not None and matches_tag(layout, "axb", tensor_dims(problem, name))

    is_dw = problem.groups == problem.ic == problem.oc > 1
    is_first_layer = not is_dw and is_small(problem.src_type, problem.ic // problem.groups)
    if is_channels_last("dst") or (is_channels_last("src") and not is_first_layer):
        return {
            **given,
            **{name: given[name] or given_layout(problem, name, "axb") for name in ("src", "dst")},
        }
    return given


def _checked(conv: Conv, name: str, tags: tuple[str, str]) -> Tags:
    rank = len(tensor_dims(conv.original, name))
    for tag in tags:
        blocks = tag_blocks(tag, rank) if re.fullmatch(r"[a-zA-Z]+([1-9][0-9]?[a-f])*", tag) else []
        outer = sorted(dim for dim, size in blocks if not size)
        if outer != list(DIMS[:rank]) or any(dim not in outer for dim, _ in blocks):
            raise BadConfig(f"{name}={tag} is not a tag for {rank} dimensions")
    return Tags(*tags)


def _is_summed_as_f32(type_: Type) -> bool:
    """Whether backward by weights sums a gradient of this type in a copy. oneDNN overlooks 4-bit floats."""
    if type_.bits == 4 and Repair.SUM_4_BIT_WEIGHTS_IN_F32.is_on:
        return True
    return type_.bits in (8, 16)


def _tensor(conv: Conv, name: str, tags: Tags, given: Layout | None) -> Tensor:
    type_, dims = tensor_type(conv.original, name), tensor_dims(conv.original, name)
    compute, user = (given if given and tag == AS_GIVEN else tag_layout(type_, dims, tag) for tag in tags)
    if given and not given.is_equal_normalized(user):
        raise Declined(f"{name} is {given}, but this kernel takes {user} ({tags.user})")
    if conv.is_bwd_w and name == "wei" and _is_summed_as_f32(type_):
        compute = compute.retype(F32)
    return _with_normalized(conv, name, compute, user, tags, given)


def _bias(conv: Conv) -> Tensor | None:
    if (type_ := conv.original.bia_type) is None:
        return None
    user = tag_layout(type_, conv.original.tensors["bia"].shape, "a")
    compute = user.retype(F32) if conv.is_bwd_w and _is_summed_as_f32(type_) else user
    return _with_normalized(conv, "bia", compute, user, Tags("a", "a"), None)


def _with_normalized(
    conv: Conv, name: str, compute: Layout, user: Layout, tags: Tags, given: Layout | None
) -> Tensor:
    try:
        layout, normalized_user = (normalize_layout(each, conv, name) for each in (compute, user))
    except BadConfig as error:
        raise Declined(str(error)) from None
    if is_fp4(layout.type) and any(stride == 1 and size % 8 for _, size, stride in layout.blocks):
        raise Declined(f"the innermost block of {name} is not whole dwords of 4-bit floats")
    needs_reorder = not layout.is_equal_normalized(normalized_user)
    return Tensor(layout, compute, user, given or user, *tags, needs_reorder)


def _zero_points(setup: Setup, free_weights: bool) -> ZeroPoints:
    """Where the compensation for src is computed. The sizes are heuristics of `zero_points_config_t`."""
    problem, attrs = setup.conv.original, setup.conv.attrs
    points = ZeroPoints(attrs.src_zero_points, attrs.wei_zero_points, attrs.dst_zero_points)
    if points.src is None or points.wei is not None:
        return points
    # A reproduced fault: a table is indexed as if forward, which suits few deconvolutions.
    if setup.conv.is_bwd_d and Repair.NO_TABLE_FOR_DECONVOLUTION.is_on:
        return points
    if free_weights and points.src.mask == 0:
        table = _compensation_layout(setup, None).with_offset(setup.wei.user.size_bytes() // F32.size)
        return replace(points, reorder_precalc=True, precalc_layout=table)
    tiny = prod(tensor_dims(problem, setup.conv.operands[0])[2:]) <= 16 and prod(problem.wei_shape[2:]) <= 1
    if problem.mb >= 64 and not tiny:
        return replace(points, conv_precalc=True, precalc_layout=_compensation_layout(setup, points.src))
    return points


def _compensation_layout(setup: Setup, src_zero_points: Quantization | None) -> Layout:
    """The layout in which the nested convolution leaves the zero-point table."""
    nested = replace(
        zero_point_problem(setup.conv.original), attrs=Attributes(src_zero_points=src_zero_points)
    )
    output = setup.conv.operands[2]
    given = {"src": None, "wei": as_described(setup.wei.user), "dst": None}
    try:
        nested_setup = _set_up(nested, setup.gpu, replace(setup.overrides, tags={}), given)
    except Declined:
        return user_layout(F32, tensor_dims(nested, output), "axb")  # the OpenCL reference kernel's choice
    return as_described(nested_setup.tensor(output).user)
