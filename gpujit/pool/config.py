"""A pooling problem in three spatial dimensions, and whether oneDNN's IR generator takes it.

From `gen_fwd_t::pd_t::init` (pool/jit.cpp) and `config_t::check_compatibility` (pool/jit/config.hpp).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Final

from gpujit.arith import round_up, round_up_pow2
from gpujit.errors import Declined
from gpujit.hw import Arch, Gpu
from gpujit.ir.expr import round_to_f32
from gpujit.ir.layout import Layout
from gpujit.ir.types import BF16, F16, F32, F64, S8, S16, S32, U8, U16, Type
from gpujit.problem import Axis, BinaryPostOp, Direction, EltwisePostOp, PoolProblem
from gpujit.tensor.reshape import spatials_to_3d
from gpujit.tensor.tags import blocked_like, user_layout

SIMD: Final = 16
REGS: Final = 128


def to_3d(layout: Layout) -> Layout:
    return spatials_to_3d(layout, with_groups=False)


@dataclass(frozen=True)
class Pool:
    problem: PoolProblem
    gpu: Gpu

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        """d, h and w."""
        return (Axis(),) * (3 - len(self.problem.axes)) + self.problem.axes

    @cached_property
    def user_src(self) -> Layout:
        return user_layout(self.problem.src_type, self.problem.src_shape, self.problem.tag)

    @cached_property
    def user_dst(self) -> Layout:
        problem = self.problem
        if problem.dst_tag == "any":
            return blocked_like(self.user_src, problem.dst_type, problem.dst_shape)
        return user_layout(problem.dst_type, problem.dst_shape, problem.dst_tag)

    @cached_property
    def src(self) -> Layout:
        return to_3d(self.user_src)

    @cached_property
    def dst(self) -> Layout:
        return to_3d(self.user_dst)

    @property
    def window(self) -> int:
        return prod(axis.kernel for axis in self.axes)

    @property
    def has_small_window(self) -> bool:
        """oneDNN tiles windows of up to 3x3, however deep, by other rules than the rest."""
        return self.window > 1 and self.axes[1].kernel * self.axes[2].kernel <= 9

    @property
    def masks_batch(self) -> bool:
        """Whether the batch is rounded up past its layout, with masks in place of a branch."""
        return self.has_small_window and self.gpu.arch in (Arch.XE2, Arch.XE3)

    @property
    def batch(self) -> int:
        """The images that the tiling shares out, padding included."""
        in_layout = self.src.elems("a")
        return round_up(in_layout, min(8, round_up_pow2(in_layout))) if self.masks_batch else in_layout

    @property
    def vectors(self) -> int:
        """How many vectors the channels make, padding included."""
        return self.src.elems("b") // SIMD

    @property
    def is_max(self) -> bool:
        return self.problem.alg == "max"

    @property
    def is_blocked_by_batch(self) -> bool:
        return self.src.blocks[1].dim == "a"

    @property
    def acc_type(self) -> Type:
        type_ = self.src.type
        if not self.is_max:
            return S32 if type_.is_int else F32
        return {S8: S16, U8: U16}.get(type_, type_)

    def __str__(self) -> str:
        """As oneDNN's dump spells it, which leaves out the axes that repeat another."""
        d, h, w = self.axes
        shown = {"d": d} if d != Axis() else {}
        if not d == h == w:
            shown |= {"h": h} if h != Axis() else {}
            shown |= {"w": w} if d != Axis() or h != w else {}
        text = f"mb{self.problem.mb}ic{self.problem.ic}"
        for letter, name in zip("ioksp", ("input", "output", "kernel", "stride", "padding"), strict=True):
            for suffix, axis in shown.items():
                if letter != "s" or axis.stride != 1:
                    text += f"{letter}{suffix}{getattr(axis, name)}"
        return text


def check_supported(pool: Pool) -> None:
    problem, gpu = pool.problem, pool.gpu
    if problem.direction is not Direction.FWD_I:
        raise Declined("the IR generator pools only for inference (--dir=FWD_I)")
    if problem.src_type is not problem.dst_type:
        raise Declined("the IR generator pools only from and to the same type")
    if problem.src_type not in (F32, F16, BF16, S8, U8):
        raise Declined(f"the IR generator has no {problem.src_type} pooling")
    if problem.src_type is BF16 and gpu.arch < Arch.XEHPC:
        raise Declined(f"the IR generator has no bf16 pooling on {gpu.name}")
    if not gpu.has_f64 and any(
        isinstance(op, BinaryPostOp) and op.type is F64 for op in problem.attrs.post_ops
    ):
        raise Declined(f"{gpu.name} has no f64")
    if any(axis.dilation for axis in problem.axes):
        raise Declined("the IR generator has no dilated pooling")
    inner = pool.user_src.blocks[0]
    if inner.dim != "b" or inner.size % SIMD:
        raise Declined(f"the IR generator pools only with channels innermost, in multiples of {SIMD}")
    if pool.axes[0].kernel > 1 and gpu.arch >= Arch.XEHPC:
        raise Declined(f"the IR generator has no 3D pooling on {gpu.name}")
    if pool.window > 1 and all(axis.kernel == 1 or axis.output == 1 for axis in pool.axes):
        raise Declined("the IR generator has no global pooling")
    if problem.ic % inner.size:
        # The kernel has no mask on channels.
        if _post_ops_add(problem):
            raise Declined("the IR generator takes no padded channels with post-ops that add")
        if any(axis.input // axis.stride < axis.output for axis in pool.axes):
            raise Declined("the IR generator takes no padded channels with more outputs than input / stride")


def _post_ops_add(problem: PoolProblem) -> bool:
    """oneDNN's guess at whether post-ops make padding non-zero. It looks only at `linear` and binary ones."""
    shift = 0.0
    for op in problem.attrs.post_ops:
        if isinstance(op, BinaryPostOp) and (shift or op.alg in ("add", "sub")):
            return True
        if isinstance(op, EltwisePostOp) and op.alg == "linear":
            if shift:
                return True
            shift = round_to_f32(op.beta)
    return abs(shift) >= 1 if problem.dst_type.is_int else shift != 0
