"""The dimensions of a convolution, and the part that each plays in each direction.

In oneDNN: `create_thread_group_grid`, `create_thread_grid`, `default_loop_desc`
(conv/jit/v2/kernel_desc.cpp).
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Final

from gpujit.conv.problem import GEMM_DIMS, LAYOUT_DIMS
from gpujit.ir.layout import Tile
from gpujit.problem import Direction

# Sizes (`ic` and `oc` count one group), then strides, dilations and left padding.
SHAPE_DIMS: Final = ("mb", "g", "oc", "ic", *[kind + axis for kind in "koisdp" for axis in "dhw"])
TENSORS: Final = ("src", "wei", "dst")


def stride_name(tensor: str, dim: str) -> str:
    """The run-time argument that holds a stride of a tensor with gaps."""
    return f"{tensor[0]}_{dim}_s"


RUN_TIME_SIZES: Final = frozenset(
    [*SHAPE_DIMS, *[stride_name(tensor, dim) for tensor in TENSORS for dim in LAYOUT_DIMS[tensor]]]
)


@dataclass(frozen=True, slots=True)
class Propagation:
    """One direction as a GEMM. A grid lists the dimensions on each of its axes, fastest first."""

    name: str
    column: int  # of `GEMM_DIMS`
    a: str
    b: str
    c: str
    windowed: str  # the tensor that is indexed by both a position and a tap of the kernel
    positions: tuple[str, str, str]
    loops: tuple[str, ...]  # innermost first
    group_grid: tuple[tuple[str, ...], ...]
    thread_grid: tuple[tuple[str, ...], ...]

    @property
    def index_dims(self) -> tuple[str, ...]:
        return ("mb", "g", "oc", "ic", "kd", "kh", "kw", *self.positions)

    def gemm_dim(self, dim: str) -> str:
        """`b`, `m`, `n` or `k`."""
        return GEMM_DIMS[dim][self.column]

    def tile_dims(self, tensor: str) -> tuple[str, ...]:
        """The index dimensions that move through `tensor`."""
        dims = LAYOUT_DIMS[tensor]
        return (*dims[:3], *self.positions, "kd", "kh", "kw") if tensor == self.windowed else dims


FWD: Final = Propagation(
    "fwd", 0, "src", "wei", "dst", "src", ("od", "oh", "ow"),
    loops=("kw", "kh", "kd", "ic"),
    group_grid=(("oc",), ("g", "ow", "oh", "od"), ("mb",)),
    thread_grid=(("oc",), ("mb", "ow"), ("ic",)),
)  # fmt: skip
BWD_D: Final = Propagation(
    "bwd_d", 1, "dst", "wei", "src", "dst", ("id", "ih", "iw"),
    loops=("kw", "kh", "kd", "oc"),
    group_grid=(("ic",), ("g", "iw", "ih", "id"), ("mb",)),
    thread_grid=(("ic",), ("mb", "iw"), ("oc",)),
)  # fmt: skip
BWD_W: Final = Propagation(
    "bwd_w", 2, "src", "dst", "wei", "src", ("od", "oh", "ow"),
    loops=("ow", "oh", "od", "mb"),
    group_grid=(("oc",), ("ic", "kw", "kh", "kd"), ("g",)),
    thread_grid=(("oc",), ("ic",), ("kh",)),
)  # fmt: skip
PROPAGATIONS: Final = {prop.name: prop for prop in (FWD, BWD_D, BWD_W)}


def propagation_of(direction: Direction) -> Propagation:
    if direction.is_forward:
        return FWD
    return BWD_D if direction.is_backward_data else BWD_W


def tile_starts(whole: Tile, tile: Tile, order: Iterable[str] = ()) -> Iterator[dict[str, int]]:
    """Where each copy of `tile` starts. The first dimension of `order`, or of the alphabet, is fastest."""
    dims = (list(order) or sorted(whole))[::-1]
    for start in product(*[range(0, whole[dim], tile.get(dim, 1)) for dim in dims]):
        yield dict(zip(dims, start, strict=True))
