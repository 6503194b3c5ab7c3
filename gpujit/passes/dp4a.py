"""inject_dp4a: lower each `dpas` to `dp4a`, one for every row and step of depth, on a GPU that has no dpas.

Operands must be 8-bit integers, and the accumulator must be the destination or 0.

In oneDNN: `dp4a_injector_t` (gemm/jit/dsl/ir/pass/dp4a.cpp).
"""

from __future__ import annotations

from typing import Final

from gpujit.errors import PassError
from gpujit.ir.context import Context
from gpujit.ir.expr import ZERO, broadcast
from gpujit.ir.funcs import Dpas
from gpujit.ir.stmt import Call, Stmt, seq, store
from gpujit.ir.types import S8, S32, U8, U32
from gpujit.passes.editing import rewrite_shared

_PACKED: Final = {S8: S32, U8: U32, S32: S32, U32: U32}


def inject_dp4a(root: Stmt, context: Context) -> Stmt:
    return rewrite_shared(root, _lower)


def _lower(call: Stmt) -> Stmt:
    if type(call) is not Call or type(dpas := call.func) is not Dpas:
        return call
    types = dpas.dst_type, dpas.src1_type, dpas.src2_type
    if unknown := [type_ for type_ in types if type_ not in _PACKED]:
        raise PassError("inject_dp4a", call, f"dp4a does not take {unknown[0]}")
    dp4a = Dpas(dpas.simd, 1, 1, _PACKED[dpas.dst_type], _PACKED[dpas.src1_type], _PACKED[dpas.src2_type])
    dst, acc, src1, src2 = call.exprs
    row_offsets = range(0, dpas.dst_size, dp4a.dst_size)
    rows = [dst[offset] for offset in row_offsets]
    lowered: list[Stmt] = []
    if acc is ZERO:
        lowered += [store(row, 0, broadcast(0, dpas.simd)) for row in rows]
        sums = rows
    else:
        sums = [acc[offset] for offset in row_offsets]
    for step in range(dpas.depth):
        column = src1[step * dp4a.src1_size]
        lowered += [
            Call(dp4a, (row, sums[index], column, src2[(index * dpas.depth + step) * dp4a.src2_size]))
            for index, row in enumerate(rows)
        ]
    return seq(lowered)
