"""What a builder returns, and all that is needed to run it.

oneDNN keeps the same in `kernel_info_t` (jit/ir/kernel_info.hpp) and `tensor_config_t`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from gpujit.hw import Gpu
from gpujit.ir.layout import Layout
from gpujit.ir.stmt import Stmt

Triple: TypeAlias = tuple[int, int, int]
WalkOrder: TypeAlias = tuple[tuple[tuple[str, int], ...], ...]


@dataclass(frozen=True, slots=True)
class Launch:
    gpu: Gpu
    simd: int
    regs: int
    groups: Triple
    threads: Triple  # in one group; a thread is a whole SIMD thread
    # Where `DIM_grid_var` comes from: for each axis of `groups`, (dim, size) blocks, fastest first.
    walk_order: WalkOrder = ()
    grid_sizes: Mapping[str, int] = field(default_factory=dict)  # of each dim; its blocks may overshoot
    scalars: Mapping[str, int] = field(default_factory=dict)  # run-time shape arguments, for v2


@dataclass(frozen=True, slots=True)
class Argument:
    """A buffer in global memory.

    Dimensions are `a`, `b`, ... of the problem's tensor, as oneDNN's configuration prints them:
    pooling always has five, and weights have a group dimension only if the problem does.
    Blocks cover the padded size of each dimension.
    """

    layout: Layout  # as the kernel sees it
    user_layout: Layout | None = None  # if the host reorders from or to another
    zeroed: bool = False  # cleared before the launch
    loses_old_values: bool = False  # a sum reads this output, but the host never copies the user's into it


@dataclass(frozen=True, slots=True)
class ZeroPointTable:
    """Source zero-point compensation that the host computes before the launch.

    Its f32 dimensions are 1, the output channels, then one state of padding after another on each
    of the problem's axes. It either replaces `src_zero_points` or follows the weights in `wei`.
    """

    layout: Layout
    bytes_after_weights: int = 0  # oneDNN's `zs`; 0 if the table replaces `src_zero_points`


class Stage(NamedTuple):
    name: str  # of the pass that made it, as oneDNN's log has it
    body: Stmt


@dataclass(frozen=True, slots=True)
class Kernel:
    """`arguments` holds `src`, `wei`, `dst`, `bia` and `binary_rhs_I` (v2: `bias`, `binary_I`).

    The problem alone fixes the layout of scales, zero points and `prelu_rhs_I`, so they may be left
    out. A host scalar is an external variable of the argument's name, and the host converts to its type.
    """

    launch: Launch
    arguments: Mapping[str, Argument]  # by the name of the global alloc
    stages: Sequence[Stage]
    body: Stmt  # the final kernel
    cfg: str = ""  # the `--cfg` that builds this kernel again
    config: Mapping[str, str] = field(default_factory=dict)  # the fields of oneDNN's configuration dump
    plan: str = ""  # in oneDNN's text
    zero_point_table: ZeroPointTable | None = None
