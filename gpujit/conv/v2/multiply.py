"""The multiply instruction of a descriptor, and the register layouts that it needs.

In oneDNN: `multiply_info_t` (conv/jit/v2/plan.cpp).
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from math import gcd
from typing import Final

from gpujit.conv.v2.descriptor import Descriptor
from gpujit.conv.v2.registers import packed, reblocked, starts_with
from gpujit.emit.dpas_chains import mark_atomic
from gpujit.errors import BadConfig
from gpujit.ir.expr import Expr, Var
from gpujit.ir.funcs import Dpas, Mad
from gpujit.ir.layout import Block, Layout, format_tile
from gpujit.ir.stmt import Call, Stmt, seq
from gpujit.ir.types import BF8, BF16, F16, F32, HF8, S8, S16, U8
from gpujit.repairs import Repair

_DEPTH: Final = 8  # of dpas, in dwords; the hardware has no other
_ROWS: Final = 8  # the most that one dpas takes


@dataclass(frozen=True, slots=True)
class Multiply:
    desc: Descriptor
    inner: dict[str, Layout]  # what one instruction reads or writes of "a", "b" and "c"

    @staticmethod
    def of(desc: Descriptor) -> Multiply:
        a, b, c = _dpas_blocks(desc) if desc.fma == "dpas" else _mad_blocks(desc)
        a_type, b_type = desc.tags[desc.prop.a].type, desc.tags[desc.prop.b].type
        return Multiply(desc, {"a": packed(a_type, a), "b": packed(b_type, b), "c": packed(desc.acc_type, c)})

    @property
    def tile(self) -> dict[str, int]:
        """The tile that one instruction multiplies."""
        ones = dict.fromkeys(self.desc.iter, 1) if self.desc.fma == "mad" else {}
        return ones | self.inner["a"].tile | self.inner["b"].tile

    def operand_layout(self, operand: str, loaded: Layout) -> Layout | None:
        """The layout to reorder `loaded` to, or None if it will do. mad takes f32, or s16 a dword apart."""
        is_widened = self.desc.fma == "mad" and loaded.type in (S8, U8, F16, BF16)
        is_fp8 = loaded.type in (BF8, HF8)  # oneDNN has no rule for these, so copies them as they are
        if is_fp8 and self.desc.fma == "mad" and Repair.V2_WIDEN_FP8.is_on:
            is_widened = True
        if not (is_widened or is_fp8) and starts_with(loaded, self.inner[operand]):
            return None
        layout = reblocked(loaded, self.inner[operand])
        if is_widened and loaded.type.is_int:
            return Layout(S16, tuple(Block(dim, size, 2 * stride) for dim, size, stride in layout.blocks))
        return layout.retype(F32) if is_widened else layout

    def result_layout(self, a: Layout, b: Layout) -> Layout:
        blocks = self._blocks_along(a, "bm") + self._blocks_along(b, "n")
        return reblocked(packed(self.desc.acc_type, blocks), self.inner["c"])

    def bias_layout(self, b: Layout) -> Layout:
        return packed(self.desc.acc_type, self._blocks_along(b, "bn"))

    def _blocks_along(self, layout: Layout, kinds: str) -> list[tuple[str, int]]:
        return [(dim, size) for dim, size, _ in layout.blocks if self.desc.prop.gemm_dim(dim) in kinds]

    def stmt(self, layouts: tuple[Layout, Layout, Layout], bufs: tuple[Var, Var, Var]) -> Stmt:
        """C += A * B, with M changing fastest, then N, K and the group."""
        a, b, c = layouts
        desc, tile, sizes = self.desc, self.tile, a.tile | b.tile
        dims = sorted(sizes, key=lambda dim: ("mnkb".index(desc.prop.gemm_dim(dim)), dim), reverse=True)
        operands: list[list[Expr]] = []
        for layout, buf in zip(layouts, bufs, strict=True):
            steps = [
                [
                    layout.byte_index({dim: at}, ignore_offset=True)
                    for at in range(0, sizes[dim], tile.get(dim, 1))
                ]
                for dim in dims
            ]
            start = layout.byte_index({})
            offsets = list(map(sum, product(*steps)))
            addresses = {offset: buf[start + offset] for offset in set(offsets)}
            operands.append([addresses[offset] for offset in offsets])
        if desc.fma == "dpas":
            dpas = Dpas(desc.simd, _DEPTH, _ROWS, c.type, b.type, a.type)
            calls = seq([Call(dpas, (z, z, y, x)) for x, y, z in zip(*operands, strict=True)])
            return mark_atomic(calls)
        a_stride = a.blocks[0].stride if tile.get("g", 1) > 1 else 0
        mad = Mad(desc.simd, c.type, a.type, b.type, a_stride, b.blocks[0].stride)
        return seq([Call(mad, (z, z, x, y)) for x, y, z in zip(*operands, strict=True)])


_Blocks = list[tuple[str, int]]


def _mad_blocks(desc: Descriptor) -> tuple[_Blocks, _Blocks, _Blocks]:
    for dim, size in desc.iter.items():
        if size % desc.simd == 0 and desc.prop.gemm_dim(dim) in "bn":
            return [], [(dim, desc.simd)], [(dim, desc.simd)]
    raise BadConfig(f"tile {format_tile(desc.iter)} has no group or N dimension for mad's {desc.simd} lanes")


def _dpas_blocks(desc: Descriptor) -> tuple[_Blocks, _Blocks, _Blocks]:
    type_ = desc.tags[desc.prop.a].type
    if type_.size > 2 or desc.simd != 16:
        raise BadConfig(f"dpas cannot multiply {type_} in {desc.simd} lanes")
    m, n, k, b = ([dim for dim in desc.iter if desc.prop.gemm_dim(dim) == kind] for kind in "mnkb")
    if b or len(m) > 2 or len(k) > 2:
        raise BadConfig("dpas takes a tile with no group, and at most two dimensions each of M and K")
    dims = {"m": m[::-1], "n": n, "k": k}  # in the order that they fill an instruction
    packing = 4 // type_.size

    def spread(blocks: Iterable[tuple[str, int]]) -> _Blocks:
        rest, found = dict(desc.iter), []
        for kind, size in blocks:
            for dim in dims[kind]:
                found.append((dim, taken := gcd(size, rest[dim])))
                rest[dim] //= taken
                size //= taken
            if size > 1:
                raise BadConfig(f"tile {format_tile(desc.iter)} does not fill a dpas along {kind.upper()}")
        return found

    return (
        spread([("k", _DEPTH * packing), ("m", _ROWS)]),
        spread([("k", packing), ("n", desc.simd), ("k", _DEPTH)]),
        spread([("n", desc.simd), ("m", _ROWS)]),
    )
