"""The configuration of a convolution kernel, derived in three steps.

`Setup` follows from the problem and the GPU. `Config` adds a tiling, and is what a plan is made from.
Planning then settles the buffering (`gpujit.conv.config.from_plan.settle`), and the IR is built from that.
oneDNN keeps all three in one `config_t` (conv/jit/config.hpp).
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from math import prod
from typing import Final, NamedTuple

from gpujit.conv.problem import Conv
from gpujit.hw import BASE_REGS, Gpu
from gpujit.ir.layout import Layout
from gpujit.kernel import Triple, WalkOrder
from gpujit.problem import Quantization

MAX_SLM_BUFS: Final = 3


class Fma(Enum):
    MAD = "mad"
    DP4A = "dp4a"
    DPAS = "dpas"
    DPASW = "dpasw"

    @property
    def is_dot_product(self) -> bool:
        return self is not Fma.MAD

    @property
    def is_systolic(self) -> bool:
        return self in (Fma.DPAS, Fma.DPASW)


class BwdDOptimize(Enum):
    """Which kernel loops of backward by data skip the iterations that add nothing."""

    NONE = "none"
    SKIP_OUT_OF_BOUND_W = "skip_out_of_bound_w"
    SKIP_STRIDED_DH = "skip_strided_dh"
    SKIP_STRIDED_DHW = "skip_strided_dhw"


class Blocks(dict[str, int]):
    """A size for each dimension; 1 where it is not named."""

    def __missing__(self, dim: str) -> int:
        return 1

    def __str__(self) -> str:
        return "".join(f"{dim}{size}" for dim, size in sorted(self.items())) or "x"

    @property
    def elems(self) -> int:
        return prod(self.values())


class Tiling(NamedTuple):
    loop: Blocks
    tg: Blocks
    iter: Blocks

    def __str__(self) -> str:
        return f"l={self.loop} T={self.tg} i={self.iter}"

    def group_block(self, dim: str) -> int:
        """How much of a dimension one thread group covers."""
        return self.loop[dim] * self.tg[dim] * self.iter[dim]


class Pipeline(NamedTuple):
    unroll: bool = False
    reuse_headers: bool = False

    def __str__(self) -> str:
        return "".join(letter for letter, is_set in zip("ur", self, strict=True) if is_set)


class Slm(NamedTuple):
    bufs: int = 0  # 0 means no SLM buffering
    gmem_bufs: int = 0  # register buffers for the copy from global memory
    a: bool = False
    b: bool = False
    sync_version: int = -1


class Prefetch(NamedTuple):
    bufs: int = 0  # 0 means no prefetch
    a: bool = False
    b: bool = False


class Subtiles(NamedTuple):
    a: int = 1
    b: int = 1


@dataclass(frozen=True, slots=True)
class Overrides:
    """What a `cfg` text asks for. None leaves the choice to us."""

    loop: Blocks | None = None
    tg: Blocks | None = None
    iter: Blocks | None = None
    unroll: Blocks | None = None
    regs: int | None = None
    simd: int | None = None
    fma: Fma | None = None
    pipeline: Pipeline | None = None
    slm: Slm | None = None
    prefetch: Prefetch | None = None
    subtiles: Subtiles | None = None
    bufs_hint: int | None = None  # for SLM and prefetch alike; oneDNN's lookup table has one for some shapes
    pad_slm: bool | None = None
    global_reduction: bool | None = None
    bwd_d_optimize: BwdDOptimize | None = None
    walk_order: WalkOrder | None = None
    tags: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # tensor: (compute, user)


@dataclass(frozen=True, slots=True)
class Tensor:
    layout: Layout  # what the kernel works on, over `LAYOUT_DIMS`
    compute: Layout  # the same over the problem's own dimensions
    user: Layout  # what the user passes, over those too
    described: Layout  # the same memory as its descriptor has it, which may be by another tag
    compute_tag: str
    user_tag: str
    needs_reorder: bool


@dataclass(frozen=True, slots=True)
class ZeroPoints:
    src: Quantization | None = None
    wei: Quantization | None = None
    dst: Quantization | None = None
    reorder_precalc: bool = False  # the compensation for src is stored behind the weights
    conv_precalc: bool = False  # a nested convolution computes it first
    precalc_layout: Layout | None = None  # of that compensation, over the problem's own dimensions


@dataclass(frozen=True, slots=True)
class Setup:
    conv: Conv
    gpu: Gpu
    overrides: Overrides
    fma: Fma
    simd: int
    vec_size: int
    src: Tensor
    wei: Tensor
    dst: Tensor
    bia: Tensor | None
    zero_points: ZeroPoints
    global_reduction: bool  # whether K may be split across thread groups, with atomics
    bwd_d_optimize: BwdDOptimize
    pad_slm: bool
    pad_blocks: Blocks  # the layouts pad each dimension to a multiple of this

    @property
    def default_regs(self) -> int:
        return self.gpu.max_regs if self.fma.is_systolic else BASE_REGS

    def tensor(self, name: str) -> Tensor:
        return {"src": self.src, "wei": self.wei, "dst": self.dst}[name]


@dataclass(frozen=True, slots=True)
class Config(Setup):
    regs: int
    tiling: Tiling
    unroll: Blocks
    padded: Blocks  # each dimension of `conv.shape`, rounded up to the tiling and the layouts
    grid: Blocks  # thread groups along each dimension that has more than one, sorted by name
    walk_order: WalkOrder
    kernel_grid: Triple
    tg_dims: tuple[tuple[str, ...], ...]  # the dimensions along each axis of `tg_grid`
    tg_grid: Triple
    # Until `settle`, these hold the override, or else the default.
    pipeline: Pipeline
    slm: Slm
    prefetch: Prefetch
    subtiles: Subtiles


class PlanFacts(NamedTuple):
    """What a plan decides about its configuration."""

    slm_a: bool
    slm_b: bool
    prefetch_a: bool
    prefetch_b: bool
    max_gmem_bufs: int
    reuse_headers: bool
    subtiles: Subtiles
    estimated_regs: int
