"""Stand-ins for A or B that hold minus a zero point, so that one more multiplication compensates for it.

From `zp_comp_init_plan_t::create_fill_stmt` and `zp_wei_init_plan_t`.
"""

from __future__ import annotations

from itertools import takewhile
from math import prod
from typing import Final

from gpujit.conv.zero_points.shared import KW, WeightsPosition, describe, fill_dword
from gpujit.errors import BadConfig
from gpujit.ir.expr import Expr, Load, broadcast
from gpujit.ir.layout import Layout
from gpujit.ir.stmt import Stmt, seq, store
from gpujit.ir.types import S8, S32, U8, U32, Type

_DPAS_DEPTH: Final = 8


def fill_like_src(point: Expr, filled: Expr, src: Layout, simd: int) -> Stmt:
    """Fill a stand-in A with minus `point`. That is left repeated in a dword, for loads to pad with."""
    dwords = broadcast(Load(U32, filled), simd)
    stmts = [
        fill_dword(point, point, U8, U8),
        store(filled, 0, -Load(S8, point)),
        fill_dword(filled, filled, U8, U8),
    ]
    return seq(stmts + [store(filled, offset, dwords) for offset in range(0, src.size_bytes(), 4 * simd)])


def _packed(type_: Type) -> Type:
    return S32 if type_.is_signed else U32


def _one_kw(wei: Layout) -> dict[str, int]:
    inner = tuple(takewhile(lambda block: block.dim != KW, wei.blocks))
    return wei.with_blocks(inner, normalize=False).tile


def check_fill_like_wei(wei: Layout, simd: int) -> None:
    if wei.size_bytes() % (_DPAS_DEPTH * 4 * simd) or prod(_one_kw(wei).values()) % (4 * simd):
        raise BadConfig(f"a zero point of the weights needs whole dpas blocks of them, not {wei}")


def fill_like_wei(
    point: Expr, filled: Expr, wei: Layout, type_: Type, simd: int, position: WeightsPosition
) -> Stmt:
    """Negate `point` and fill a stand-in B with it. oneDNN packs it as `type_`, which is the source's."""
    stmts = [store(point, 0, -Load(S8, point)), fill_dword(filled, point, type_, type_)]
    dwords, tile = broadcast(Load(_packed(type_), filled), simd), _one_kw(wei)
    for start in wei.tile_starts(tile):
        mask = position.kw_mask(type_, start.get(KW, 0), simd)
        for offset in range(0, prod(tile.values()), 4 * simd):
            stmts.append(store(filled, wei.byte_index(start) + offset, dwords, mask=mask, fill=True))
    return seq(stmts)


def describe_fill_like_wei(points: Layout, wei: Layout, type_: Type, simd: int) -> list[str]:
    layouts = {"zp_wei_layout": points, "b_layout": wei}
    facts = {"data_type": type_, "dpas_type": _packed(type_), "sdepth": _DPAS_DEPTH, "SIMD": simd}
    return describe("wei_init", {**layouts, **facts}, width=15)
