"""The layouts and types in which `mad` and `dpas` want their operands.

From `fma_context_t` in conv/jit/plan.cpp.
"""

from __future__ import annotations

from typing import Final

from gpujit.conv.config.fields import Config, Fma
from gpujit.conv.problem import is_fp4, is_fp8, is_int8
from gpujit.emit.gemm import GemmSchedule
from gpujit.ir.layout import Layout, UntileableLayout
from gpujit.ir.types import BF16, F16, F32, F64, S16, S32, Type

SYSTOLIC_DEPTH: Final = 8  # dwords of K in one dpas
GEMM_DIMS: Final = {"a": "bmk", "b": "bkn", "c": "bmn"}  # what an operand's dimensions a, b, c stand for


def gemm_dim(operand: str, kind: str) -> str:
    """The dimension of an operand's GEMM layout that is `kind`; empty if it has none."""
    return dict(zip(GEMM_DIMS[operand], "abc", strict=True)).get(kind, "")


def accumulator_type(cfg: Config, a: Type, b: Type) -> Type:
    if a.is_int:
        return S32
    if a is F64:
        return F64
    relaxed = cfg.fma is Fma.MAD and not cfg.conv.is_bwd_w and cfg.conv.attrs.acc_mode == "any"
    return F16 if relaxed and a is F16 and b is F16 else F32


def dpas_operand_block(operand: str, type_: Type, simd: int, k: str, n: str) -> Layout:
    """What one row of a dpas reads of A, or a whole dpas of B. `k` and `n` name the dimensions."""
    packed = 4 // type_.size
    if operand == "a":
        return Layout.dense(type_, [(k, SYSTOLIC_DEPTH * packed)]).normalize()
    return Layout.dense(type_, [(k, packed), (n, simd), (k, SYSTOLIC_DEPTH)]).normalize()


def starting_with(layout: Layout, inner: Layout) -> Layout:
    """`layout`, dense, with `inner` innermost and its other blocks in their old order (`make_with_block`)."""
    covered = inner.tile
    if any(layout.elems(dim) % size for dim, size in covered.items()):
        raise UntileableLayout(f"layout {layout} is not a whole number of {inner} blocks")
    blocks = [(dim, size) for dim, size, _ in inner.blocks]
    seen: dict[str, int] = {}
    for dim, size, _ in layout.blocks:
        seen[dim] = seen.get(dim, 1) * size
        if seen[dim] > (done := covered.get(dim, 1)):
            if seen[dim] % done:
                raise UntileableLayout(f"layout {layout} cannot start with {inner}")
            blocks.append((dim, seen[dim] // done))
            covered[dim] = seen[dim]
    return Layout.dense(layout.type, blocks, layout.ndims).normalize()


def fma_layout(cfg: Config, schedule: GemmSchedule, operand: str, layout: Layout, vectorized: str) -> Layout:
    """What `layout` must become to be multiplied. `vectorized` is the kind that mad needs innermost."""
    if cfg.fma.is_dot_product:
        type_ = cfg.conv.a_type if operand == "a" else cfg.conv.b_type
        if is_fp4(layout.type) or (is_fp8(layout.type) and not cfg.gpu.has_fp8_dpas):
            type_ = F16
        inner = dpas_operand_block(operand, type_, cfg.simd, gemm_dim(operand, "k"), gemm_dim(operand, "n"))
        return _reblocked(schedule, operand, layout.retype(type_), inner)
    retyped = _mad_operand(cfg, operand, layout)
    if not vectorized:
        return retyped
    inner = Layout.dense(retyped.type, [(gemm_dim(operand, vectorized), cfg.vec_size)])
    reblocked = _reblocked(schedule, operand, retyped, inner)
    return reblocked.make_strided(2) if is_int8(layout.type) else reblocked


def _reblocked(schedule: GemmSchedule, operand: str, layout: Layout, inner: Layout) -> Layout:
    kinds = GEMM_DIMS[operand]
    wanted = starting_with(schedule.to_bmnk(operand, kinds, layout), inner)
    return schedule.from_bmnk(operand, kinds, wanted, {operand: layout})


def _mad_operand(cfg: Config, operand: str, layout: Layout) -> Layout:
    a, b = cfg.conv.a_type, cfg.conv.b_type
    if is_int8(layout.type):  # mad has no byte operands
        return layout.retype(S16).make_strided(2)
    if a is F16 and accumulator_type(cfg, a, b) is F16:
        return layout.make_dense()
    if a is BF16 and operand == "a" and cfg.conv.is_dw and cfg.gpu.has_systolic:
        return layout.make_dense()  # mixed mode takes one bf16 operand, packed and not broadcast
    if any(type_.is_float and type_.bits <= 16 for type_ in (a, b)):
        return layout.retype(F32).make_dense()
    return layout
