"""A convolution as the generator sees it: three spatial axes, groups, and a GEMM's A, B and C.

This is oneDNN's `problem_t` (conv/jit/problem.hpp).
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Final, Literal, TypeAlias, TypeVar

from gpujit.errors import Declined
from gpujit.ir.types import F32, S8, Type
from gpujit.problem import Attributes, Axis, ConvProblem, Direction

_T = TypeVar("_T")
TensorName: TypeAlias = Literal["src", "wei", "dst"]

# What dimensions a, b, ... of a normalised layout stand for.
LAYOUT_DIMS: Final = {
    "src": ("mb", "g", "ic", "id", "ih", "iw"),
    "wei": ("g", "oc", "ic", "kd", "kh", "kw"),
    "dst": ("mb", "g", "oc", "od", "oh", "ow"),
    "bia": ("g", "oc"),
}


@dataclass(frozen=True, slots=True)
class Conv:
    """Absent axes are pushed out to d and h, and a dense 1x1 problem is flattened into w."""

    original: ConvProblem
    is_fwd: bool
    is_bwd_d: bool
    is_bwd_w: bool
    mb: int
    g: int
    ic: int  # in one group
    oc: int
    d: Axis
    h: Axis
    w: Axis
    dhw_map: tuple[int, int, int]  # which of d, h, w (0 to 2) each original axis became
    ab_swap: bool  # A and B trade places, and so do M and N
    a_type: Type  # after the swap; tf32 where fpmath allows it
    b_type: Type
    c_type: Type
    acc_type: Type

    @property
    def attrs(self) -> Attributes:
        return self.original.attrs

    @property
    def axes(self) -> dict[str, Axis]:
        return {"d": self.d, "h": self.h, "w": self.w}

    @property
    def is_dw(self) -> bool:
        return self.g > 1 and self.ic == self.oc == 1

    @property
    def is_stride1(self) -> bool:
        return self.d.stride == self.h.stride == self.w.stride == 1

    @property
    def is_f32(self) -> bool:
        return self.original.src_type is self.original.wei_type is F32

    @property
    def is_fp8(self) -> bool:
        return is_fp8(self.original.src_type) or is_fp8(self.original.wei_type)

    @property
    def input_type(self) -> Type:
        """The type of the activations that are read, which scales and zero points call src."""
        return tensor_type(self.original, unswapped_operands(self.original)[0])

    @property
    def is_small_ic(self) -> bool:
        return is_small(self.original.src_type, self.ic)

    @property
    def with_bias(self) -> bool:
        return self.original.bia_type is not None

    @property
    def reduce_b(self) -> bool:
        """Whether the kernel also sums dst, for the gradient of the bias."""
        return self.is_bwd_w and self.with_bias

    @property
    def ksp(self) -> int:
        """The taps of one window."""
        return self.d.kernel * self.h.kernel * self.w.kernel

    @property
    def operands(self) -> tuple[TensorName, TensorName, TensorName]:
        """The tensors that are A, B and C, after the swap."""
        a, b, c = unswapped_operands(self.original)
        return (b, a, c) if self.ab_swap else (a, b, c)

    @property
    def shape(self) -> dict[str, int]:
        """The dimensions that the kernel iterates over, in oneDNN's order."""
        shape = {"mb": self.mb, "g": self.g, "oc": self.oc, "ic": self.ic}
        axes = self.axes.items()
        shape.update({f"k{x}": axis.kernel for x, axis in axes})
        if self.is_bwd_d:
            return shape | {f"i{x}": axis.input for x, axis in axes}
        return shape | {f"o{x}": axis.output for x, axis in axes}

    def by_direction(self, forward: _T, backward_data: _T, backward_weights: _T) -> _T:
        """The one of the three that is for this problem."""
        if self.is_fwd:
            return forward
        return backward_data if self.is_bwd_d else backward_weights

    def gemm_dim(self, dim: str) -> str:
        """Which of `b`, `m`, `n` and `k` a dimension of `shape` belongs to, after the swap."""
        kind = self.by_direction(*GEMM_DIMS[dim])
        return {"m": "n", "n": "m"}.get(kind, kind) if self.ab_swap else kind

    def to_gemm(self, tile: Mapping[str, int]) -> dict[str, int]:
        sizes = dict.fromkeys("bmnk", 1)
        for dim, size in tile.items():
            sizes[self.gemm_dim(dim)] *= size
        return sizes


# For forward, backward by data and backward by weights.
GEMM_DIMS: Final = {
    "g": ("b", "b", "b"),
    "mb": ("m", "m", "k"),
    "oc": ("n", "k", "n"),
    "ic": ("k", "n", "m"),
    **dict.fromkeys(("kd", "kh", "kw"), ("k", "k", "m")),
    **dict.fromkeys(("od", "oh", "ow", "id", "ih", "iw"), ("m", "m", "k")),
}


def unswapped_operands(problem: ConvProblem) -> tuple[TensorName, TensorName, TensorName]:
    if problem.direction.is_forward:
        return "src", "wei", "dst"
    return ("dst", "wei", "src") if problem.direction.is_backward_data else ("src", "dst", "wei")


def is_fp8(type_: Type) -> bool:
    return type_.is_float and type_.bits == 8


def is_fp4(type_: Type) -> bool:
    return type_.is_float and type_.bits == 4


def default_mad_block(type_: Type) -> int:
    """The channels in a block of a layout for `mad`, by oneDNN's heuristic `get_default_mad_block`."""
    return {8: 32, 64: 8}.get(type_.bits, 16)


def is_small(type_: Type, channels: int) -> bool:
    """Whether the channels fill half a default block at most."""
    return channels <= default_mad_block(type_) // 2


def is_int8(type_: Type) -> bool:
    return type_.is_int and type_.bits == 8


def tensor_type(problem: ConvProblem, name: str) -> Type:
    return {"src": problem.src_type, "wei": problem.wei_type, "dst": problem.dst_type}[name]


def tensor_dims(problem: ConvProblem, name: str) -> tuple[int, ...]:
    """The sizes of `src`, `wei` or `dst` as the user sees them."""
    if name == "wei":
        return problem.wei_shape
    return problem.src_shape if name == "src" else problem.dst_shape


def pad_states(axis: Axis, limited: bool = True) -> int:
    """In how many ways a stride-1 window can overlap the padding: the size of a zero-point table.

    From `max_unique_pad_states` (jit/utils/utils.hpp). `limited` leaves out windows that see only padding.
    """
    if axis.kernel == 1:
        return 1
    last_start = (axis.output - 1) * axis.stride
    states = 1 + last_start
    if axis.input > axis.extent:
        states = 1 + min(last_start, axis.padding) + max(axis.right_padding, 0)
    return min(states, axis.padding + min(axis.input, axis.extent)) if limited else states


def zero_point_problem(problem: ConvProblem) -> ConvProblem:
    """The nested convolution that fills a zero-point table, without its attributes.

    It has stride 1, and meets each way of overlapping the padding once. Backward by data takes the sizes
    of the forward case for its own input and output, so oneDNN can create it only where the two are equal.
    From `prepare_zp_precompute` (conv/jit/config.cpp) and ../gpu_zero_points_conv.cpp.
    """
    axes = tuple(
        Axis(min(axis.extent, axis.input), pad_states(axis), axis.kernel, 1, axis.padding, axis.dilation)
        for axis in problem.axes
    )
    if any(axis.right_padding < 0 or axis.output < 1 for axis in axes):
        raise Declined("the convolution that precomputes the zero points would have negative padding")
    nested = replace(problem, mb=1, axes=axes, bia_type=None, attrs=Attributes())
    if problem.direction.is_forward:
        return replace(nested, direction=Direction.FWD_D, src_type=S8, dst_type=F32)
    if any(axis.input != axis.output for axis in axes):
        raise Declined("the convolution that precomputes the zero points would have inconsistent sizes")
    return replace(nested, src_type=F32, dst_type=S8)
