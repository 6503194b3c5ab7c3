"""What to compute: shapes, types, tags and attributes, with every default of benchdnn filled in.

A problem answers for its own tensors, outputs and cost. What a package does differently for each
primitive stands in one table of that package, keyed by `Primitive`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from enum import Enum, StrEnum
from math import prod
from typing import ClassVar, NamedTuple, TypeAlias

from gpujit.ir.types import F32, Type


class Primitive(StrEnum):
    """A kind of problem together with the generator that takes it, as reports name them."""

    CONV = "conv"
    CONV_V2 = "conv-v2"
    DECONV = "deconv"
    POOL = "pool"


class Direction(Enum):
    FWD_B = "FWD_B"
    FWD_D = "FWD_D"
    FWD_I = "FWD_I"
    BWD_D = "BWD_D"
    BWD_W = "BWD_W"
    BWD_WB = "BWD_WB"

    @property
    def is_forward(self) -> bool:
        return self in (Direction.FWD_B, Direction.FWD_D, Direction.FWD_I)

    @property
    def is_backward_data(self) -> bool:
        return self is Direction.BWD_D

    @property
    def is_backward_weights(self) -> bool:
        return self in (Direction.BWD_W, Direction.BWD_WB)

    @property
    def without_bias(self) -> Direction:
        return {Direction.FWD_B: Direction.FWD_D, Direction.BWD_WB: Direction.BWD_W}.get(self, self)

    @property
    def family(self) -> str:
        """`FWD`, `BWD_D` or `BWD_W`."""
        return "FWD" if self.is_forward else self.without_bias.name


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
        """Of a window that slides over the input. Ask it of a problem's `windows`."""
        return (self.output - 1) * self.stride - self.input + self.extent - self.padding

    @property
    def transposed(self) -> Axis:
        return replace(self, input=self.output, output=self.input)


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
    strides: tuple[int, ...] = ()  # in elements, one for each dimension; the tag is then `any`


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

    @property
    def quantization(self) -> dict[str, Quantization]:
        """The scales and zero points that it has, by the names of their fields."""
        return {
            name: given for name in self.__slots__ if isinstance(given := getattr(self, name), Quantization)
        }


class TensorSpec(NamedTuple):
    """One of a problem's main tensors, as the user describes it."""

    shape: tuple[int, ...]
    dims: tuple[str, ...]  # benchdnn's name for each dimension: `mb`, `ic`, `ih`
    type: Type
    tag: str = "any"
    strides: tuple[int, ...] = ()


class _Problem(ABC):
    """What every problem answers."""

    __slots__ = ()
    driver: ClassVar[str]  # benchdnn's
    is_transposed: ClassVar[bool] = False  # whether the kernel slides over dst, and not over src
    axes: tuple[Axis, ...]  # one to three, w last
    direction: Direction

    @property
    @abstractmethod
    def primitive(self) -> Primitive: ...

    @property
    @abstractmethod
    def tensors(self) -> dict[str, TensorSpec]:
        """Those of `src`, `wei`, `bia` and `dst` that it has. Gradients go by their tensor's name."""

    @property
    @abstractmethod
    def flops(self) -> int: ...

    @property
    def windows(self) -> tuple[Axis, ...]:
        """The axes as the kernel slides over them, so that `right_padding` holds for each."""
        return tuple(axis.transposed for axis in self.axes) if self.is_transposed else self.axes

    @property
    def outputs(self) -> dict[str, Type]:
        """The tensors that it writes, with their types."""
        names = {"FWD": ("dst",), "BWD_D": ("src",), "BWD_W": ("wei", "bia")}[self.direction.family]
        return {name: tensor.type for name, tensor in self.tensors.items() if name in names}

    @property
    def family(self) -> str:
        """For reports, such as `conv BWD_W`."""
        return f"{self.primitive} {self.direction.family}"

    @property
    def types(self) -> tuple[Type, ...]:
        """In the order of benchdnn's `--dt`."""
        return tuple(tensor.type for name, tensor in self.tensors.items() if name != "bia")

    def _spatial(self, kind: str) -> list[str]:
        return [kind + letter for letter in "dhw"[-len(self.axes) :]]


@dataclass(frozen=True, slots=True)
class WeightedProblem(_Problem):
    """What convolution and deconvolution share.

    src, wei and dst name the tensors of the forward pass, whatever the direction.
    """

    mb: int
    ic: int  # over all groups
    oc: int
    axes: tuple[Axis, ...]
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

    @property
    def tensors(self) -> dict[str, TensorSpec]:
        src_dims, dst_dims = ("mb", "ic", *self._spatial("i")), ("mb", "oc", *self._spatial("o"))
        wei_dims = ("g", "oc", "ic", *self._spatial("k"))[-len(self.wei_shape) :]
        # Backward by data has a bias only on behalf of a deconvolution, and adds it to src.
        size, dim = (self.ic, "ic") if self.direction.is_backward_data else (self.oc, "oc")
        bias = {"bia": TensorSpec((size,), (dim,), self.bia_type)} if self.bia_type else {}
        return {
            "src": TensorSpec(self.src_shape, src_dims, self.src_type, self.src_tag, self.src_strides),
            "wei": TensorSpec(self.wei_shape, wei_dims, self.wei_type, self.wei_tag, self.wei_strides),
            **bias,
            "dst": TensorSpec(self.dst_shape, dst_dims, self.dst_type, self.dst_tag, self.dst_strides),
        }

    @property
    def flops(self) -> int:
        taps = prod(axis.output * axis.kernel for axis in self.windows)
        return 2 * self.mb * taps * self.ic * self.oc // self.groups


@dataclass(frozen=True, slots=True)
class ConvProblem(WeightedProblem):
    driver: ClassVar[str] = "conv"
    for_deconvolution: bool = False  # only then may backward by data have a bias and attributes

    @property
    def primitive(self) -> Primitive:
        return Primitive.CONV_V2 if self.v2 else Primitive.CONV


@dataclass(frozen=True, slots=True)
class DeconvProblem(WeightedProblem):
    """Each element of src is spread over a window of dst."""

    driver: ClassVar[str] = "deconv"
    is_transposed: ClassVar[bool] = True

    @property
    def primitive(self) -> Primitive:
        return Primitive.DECONV


@dataclass(frozen=True, slots=True)
class PoolProblem(_Problem):
    driver: ClassVar[str] = "pool"

    mb: int
    ic: int
    axes: tuple[Axis, ...]
    direction: Direction = Direction.FWD_D
    src_type: Type = F32
    dst_type: Type = F32
    tag: str = "abx"  # of src
    alg: str = "max"  # or "avg_p", "avg_np"
    attrs: Attributes = Attributes()
    dst_tag: str = "any"  # `any` follows src

    @property
    def primitive(self) -> Primitive:
        return Primitive.POOL

    @property
    def src_shape(self) -> tuple[int, ...]:
        return (self.mb, self.ic, *(axis.input for axis in self.axes))

    @property
    def dst_shape(self) -> tuple[int, ...]:
        return (self.mb, self.ic, *(axis.output for axis in self.axes))

    @property
    def tensors(self) -> dict[str, TensorSpec]:
        return {
            "src": TensorSpec(self.src_shape, ("mb", "ic", *self._spatial("i")), self.src_type, self.tag),
            "dst": TensorSpec(self.dst_shape, ("mb", "ic", *self._spatial("o")), self.dst_type, self.dst_tag),
        }

    @property
    def flops(self) -> int:
        return self.mb * self.ic * prod(axis.output * axis.kernel for axis in self.axes)


Problem: TypeAlias = ConvProblem | DeconvProblem | PoolProblem
