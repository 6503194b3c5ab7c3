"""The types and attributes that oneDNN's generator takes. The rest go to its OpenCL kernels.

From `data_types_ok`, `post_ops_ok` and `zero_points_ok` in conv/jit/config.cpp.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from gpujit.conv.problem import Conv, is_fp4, is_fp8, is_int8
from gpujit.errors import Declined
from gpujit.hw import Arch, Gpu
from gpujit.ir.types import BF16, F4_E2M1, F4_E3M0, F16, F32, F64, S8, S32, U8
from gpujit.problem import Attributes, BinaryPostOp, EltwisePostOp, SumPostOp


def check_supported(conv: Conv, gpu: Gpu) -> None:
    for reason in chain(
        _shape(conv), _types(conv, gpu), _attributes(conv, gpu), _scales(conv), _zero_points(conv)
    ):
        raise Declined(reason)


def _shape(conv: Conv) -> Iterator[str]:
    if conv.original.alg not in ("direct", "auto"):
        yield f"the algorithm is {conv.original.alg}, not direct"
    sizes = [conv.mb, conv.ic, conv.oc]
    for axis in conv.axes.values():
        sizes += [axis.input, axis.output, axis.kernel, axis.stride, axis.padding, axis.dilation]
    if max(sizes) >= S32.max:
        yield "a dimension does not fit in 32 bits"


def _types(conv: Conv, gpu: Gpu) -> Iterator[str]:
    problem = conv.original
    src, wei, dst, bia = problem.src_type, problem.wei_type, problem.dst_type, problem.bia_type
    types = [src, wei, dst, *filter(None, [bia])]
    if F64 in types and conv.acc_type is not F64:
        yield "f64 is mixed with other types"
    if F64 in types and not gpu.has_f64:
        yield f"{gpu.name} has no f64"
    if gpu.arch < Arch.XEHPC and any(type_.is_float and type_.bits <= 8 for type_ in types):
        yield f"{gpu.name} has no 8-bit or 4-bit floats"
    if F4_E3M0 in types:
        yield "oneDNN makes no memory descriptor of f4_e3m0"
    if (is_fp4(wei) and conv.ic % 2) or (is_fp4(src) and problem.ic % 2):
        yield "4-bit floats need an even count of input channels"
    if is_fp4(conv.a_type) and gpu.has_fp4_dpas:
        yield f"oneDNN makes no right kernel that multiplies 4-bit floats on {gpu.name}"
    if conv.is_bwd_w:
        if not src.is_float or dst is not src:
            yield "backward by weights needs src and dst of one floating-point type"
        narrow = src.bits <= 8 and (is_fp8(wei) or wei in (F4_E2M1, BF16, F16))
        if wei not in (src, conv.acc_type) and not narrow:
            yield f"backward by weights cannot make {wei} weights from {src}"
        if bia not in (None, src, F32):
            yield f"backward by weights cannot make a {bia} bias from {src}"


def _attributes(conv: Conv, gpu: Gpu) -> Iterator[str]:
    attrs, problem = conv.attrs, conv.original
    plain = Attributes(fpmath=attrs.fpmath, acc_mode=attrs.acc_mode, deterministic=attrs.deterministic)
    if attrs != plain and not (conv.is_fwd or (conv.is_bwd_d and problem.for_deconvolution)):
        yield "a backward convolution takes no post-ops, scales or zero points"
    if attrs != plain and conv.acc_type is F64:
        yield "f64 takes no post-ops, scales or zero points"
    if attrs.acc_mode not in ("strict", "relaxed", "any") and (conv.is_fwd or conv.acc_type is F64):
        yield f"the accumulation mode is {attrs.acc_mode}"
    if any(isinstance(op, BinaryPostOp) and op.alg == "select" for op in attrs.post_ops):
        yield "the select post-op is not supported"
    has_tanh = any(isinstance(op, EltwisePostOp) and op.alg == "tanh" for op in attrs.post_ops)
    if has_tanh and gpu.has_dg2_workarounds and gpu.eus <= 128:
        yield "oneDNN avoids the tanh post-op on DG2 with 128 EUs or fewer"
    sums = [op for op in attrs.post_ops if isinstance(op, SumPostOp)]
    if sums and (sums[0].type or conv.c_type).size != conv.c_type.size:
        yield "the type of the sum post-op differs in size from that of dst"
    for op in sums:
        if op.zero_point and not (is_int8(conv.input_type) and (op.type or conv.c_type) in (S8, U8, S32)):
            yield "a sum post-op with a zero point needs int8 src and integer dst"


def _scales(conv: Conv) -> Iterator[str]:
    attrs = conv.attrs
    per_channel = 3 if conv.original.has_groups else 1
    for name, scales, mask in (
        ("src", attrs.src_scales, 0),
        ("wei", attrs.wei_scales, per_channel),
        ("dst", attrs.dst_scales, 2),
    ):
        if scales and conv.acc_type is not S32 and not conv.is_fp8:
            yield "scales need int8 or f8 inputs"
        if scales and scales.host_scalar and scales.type is not F32:
            yield f"oneDNN fails to create a kernel whose host-scalar {name} scale is {scales.type}"
        if scales and scales.mask not in (0, mask):
            yield f"{name} scales cannot have mask {scales.mask}"


def _zero_points(conv: Conv) -> Iterator[str]:
    src, wei, dst = conv.attrs.src_zero_points, conv.attrs.wei_zero_points, conv.attrs.dst_zero_points
    if (src or wei or dst) and not is_int8(conv.input_type):
        yield "zero points need int8 src"
    for name, points in (("src", src), ("dst", dst)):
        if points and points.mask not in (0, 2):
            yield f"{name} zero points cannot have mask {points.mask}"
    if wei:
        if wei.mask or wei.type is not S8:
            yield "the zero point of the weights must be one s8 value"
        if conv.original.has_groups:
            yield "grouped weights cannot have a zero point"
        if src and src.mask:
            yield "a zero point of the weights rules out per-channel zero points of src"
