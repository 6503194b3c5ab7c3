"""What to compute: shapes, types, tags and attributes, with every default of benchdnn filled in."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import TypeAlias

from gpujit.ir.types import F32, Type


class Direction(Enum):
    FWD_B = "FWD_B"
    FWD_D = "FWD_D"
    FWD_I = "FWD_I"
    BWD_D = "BWD_D"
    BWD_W = "BWD_W"
    BWD_WB = "BWD_WB"

    @property
    def is_forward(self) -> bool:
        return self.name.startswith("FWD")

    @property
    def is_backward_data(self) -> bool:
        return self is Direction.BWD_D

    @property
    def is_backward_weights(self) -> bool:
        return self.name.startswith("BWD_W")

    @property
    def without_bias(self) -> Direction:
        return {Direction.FWD_B: Direction.FWD_D, Direction.BWD_WB: Direction.BWD_W}.get(self, self)


@dataclass(frozen=True, slots=True)
class Axis:
    """One spatial dimension. The defaults describe an absent one."""

    input: int = 1
    output: int = 1
    kernel: int = 1
    stride: int = 1
    padding: int = 0  # on the left
    dilation: int = 0  # 0 is dense

    @property
    def extent(self) -> int:
        return (self.kernel - 1) * (self.dilation + 1) + 1

    @property
    def right_padding(self) -> int:
        return (self.output - 1) * self.stride - self.input + self.extent - self.padding


@dataclass(frozen=True, slots=True)
class Quantization:
    """The scales or zero points of one tensor."""

    mask: int  # oneDNN's: bit i is set if the value varies along dimension i of that tensor
    type: Type
    value: float = 0.0  # when the mask is 0
    host_scalar: bool = False


@dataclass(frozen=True, slots=True)
class SumPostOp:
    scale: float = 1.0
    zero_point: int = 0
    type: Type | None = None  # None: that of dst


@dataclass(frozen=True, slots=True)
class EltwisePostOp:
    alg: str  # as benchdnn prints it: "relu", "gelu_erf"
    alpha: float = 0.0
    beta: float = 0.0


@dataclass(frozen=True, slots=True)
class BinaryPostOp:
    alg: str  # "add", "mul", "max", "ge"
    type: Type
    mask: int = 0  # over the dimensions of dst
    tag: str = "any"


@dataclass(frozen=True, slots=True)
class PreluPostOp:
    mask: int = 0


PostOp: TypeAlias = SumPostOp | EltwisePostOp | BinaryPostOp | PreluPostOp


@dataclass(frozen=True, slots=True)
class Attributes:
    src_scales: Quantization | None = None
    wei_scales: Quantization | None = None
    dst_scales: Quantization | None = None
    src_zero_points: Quantization | None = None
    wei_zero_points: Quantization | None = None
    dst_zero_points: Quantization | None = None
    post_ops: tuple[PostOp, ...] = ()
    fpmath: str = "strict"
    acc_mode: str = "strict"
    deterministic: bool = False
    stochastic: bool = False  # the rounding of dst


@dataclass(frozen=True, slots=True)
class ConvProblem:
    """src, wei and dst name the tensors of the forward pass, whatever the direction."""

    mb: int
    ic: int  # over all groups
    oc: int
    axes: tuple[Axis, ...]  # one to three, w last
    groups: int = 1
    has_groups: bool = False  # whether the weights have a group dimension
    direction: Direction = Direction.FWD_B
    src_type: Type = F32
    wei_type: Type = F32
    dst_type: Type = F32
    bia_type: Type | None = None
    src_tag: str = "any"
    wei_tag: str = "any"
    dst_tag: str = "any"
    alg: str = "direct"
    attrs: Attributes = Attributes()
    v2: bool = False  # the v2 generator was asked for
    # In elements, one for each dimension. A tensor that has them has the tag `any`.
    src_strides: tuple[int, ...] = ()
    wei_strides: tuple[int, ...] = ()
    dst_strides: tuple[int, ...] = ()

    @property
    def src_shape(self) -> tuple[int, ...]:
        return (self.mb, self.ic, *(axis.input for axis in self.axes))

    @property
    def wei_shape(self) -> tuple[int, ...]:
        shape = (self.oc // self.groups, self.ic // self.groups, *(axis.kernel for axis in self.axes))
        return (self.groups, *shape) if self.has_groups else shape

    @property
    def dst_shape(self) -> tuple[int, ...]:
        return (self.mb, self.oc, *(axis.output for axis in self.axes))


@dataclass(frozen=True, slots=True)
class PoolProblem:
    mb: int
    ic: int
    axes: tuple[Axis, ...]
    direction: Direction = Direction.FWD_D
    src_type: Type = F32
    dst_type: Type = F32
    tag: str = "abx"
    alg: str = "max"  # or "avg_p", "avg_np"
    attrs: Attributes = Attributes()

    @property
    def src_shape(self) -> tuple[int, ...]:
        return (self.mb, self.ic, *(axis.input for axis in self.axes))

    @property
    def dst_shape(self) -> tuple[int, ...]:
        return (self.mb, self.ic, *(axis.output for axis in self.axes))


Problem: TypeAlias = ConvProblem | PoolProblem
