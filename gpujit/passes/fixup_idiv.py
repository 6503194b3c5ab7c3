"""fixup_idiv: divide by a run-time argument through a magic multiplier, which the host supplies.

In oneDNN: `fixup_idiv` (conv/jit/v2/builder.cpp); `idiv_magicgu_packed` (gemm/jit/dsl/utils/utils.hpp).
"""

from __future__ import annotations

from functools import cache
from typing import Final

from gpujit.arith import div_up, is_pow2, round_down, round_up
from gpujit.ir.context import Context
from gpujit.ir.expr import HOLDS_DIVISION, Binary, Const, Expr, Int, Ternary, Var, cast
from gpujit.ir.ops import Op
from gpujit.ir.stmt import Stmt
from gpujit.ir.traverse import rewrite_exprs
from gpujit.ir.types import S32, U32, U64

_MULTIPLIER_BITS: Final = 32


def fixup_idiv(root: Stmt, context: Context) -> Stmt:
    argument = cache(lambda name: Var(name, U64))

    def visit(expr: Expr) -> Expr:
        if not expr.holds & HOLDS_DIVISION:
            return expr
        match expr := expr.map_children(visit):
            case Binary(Op.DIV | Op.MOD as op, a, b) if expr.type.is_int and not isinstance(b, Const):
                return Ternary(Op.IDIV if op is Op.DIV else Op.IMOD, a, cast(b, U32), argument(_magic_of(b)))
        return expr

    return rewrite_exprs(root, visit)


def _magic_of(divisor: Expr) -> str:
    match divisor:
        case Var(name):
            return magic_name(name)
        case Binary(Op.DIV_UP, Var(name), Int(block)):
            return magic_name(name, block)
    raise ValueError(f"no argument holds the multiplier for {divisor}")


def magic_name(argument: str, block: int = 1) -> str:
    """The argument that stands in for dividing by `div_up(argument, block)`."""
    return f"{argument}_magic" if block == 1 else f"{argument}_divup_{block}_magic"


def magic_value(divisor: int) -> int:
    """A shift above a 32-bit multiplier: `n * multiplier >> shift` is `n // divisor` for any s32 `n >= 0`.

    For a power of two the multiplier is 0, and the shift alone divides.
    """
    if is_pow2(divisor):
        return (divisor.bit_length() - 1) << _MULTIPLIER_BITS
    # The multiplier is rounded up. Its error shows first in the largest dividend just below a multiple.
    hardest = round_down(S32.max, divisor) - 1
    shift = _MULTIPLIER_BITS
    while hardest * (round_up(1 << shift, divisor) - (1 << shift)) >= 1 << shift:
        shift += 1
    return (shift << _MULTIPLIER_BITS) | div_up(1 << shift, divisor)
