"""optimize_peephole: fuse two operations into `add3` or `mad` where the hardware takes their operand types.

Only the first pattern that fits an expression is tried. Integer results do not change; a float `mad`
rounds once instead of twice.

In oneDNN: `peephole_optimizer_t` (jit/pass/peephole.cpp); `simplify_try_ternary_rules`
(gemm/jit/dsl/ir/pass/simplify.cpp).
"""

from __future__ import annotations

from gpujit.ir.context import Context
from gpujit.ir.expr import Binary, Const, Expr, Int, Neg, Shuffle, Ternary, is_const
from gpujit.ir.funcs import Send
from gpujit.ir.ops import Op
from gpujit.ir.stmt import Call, Group, Stmt
from gpujit.ir.traverse import bottom_up
from gpujit.ir.types import F32, S16, S32, U16, U32, Type


def optimize_peephole(root: Stmt, context: Context) -> Stmt:
    fuse = bottom_up(_fuse)
    groups: dict[Stmt, Stmt] = {}

    def visit(stmt: Stmt) -> Stmt:
        if type(stmt) is Call:  # the others take only addresses and constants
            return stmt.map_exprs(fuse) if type(stmt.func) is Send else stmt
        if type(stmt) is not Group:
            return stmt.map_exprs(fuse).map_children(visit)
        if stmt not in groups:
            groups[stmt] = stmt.map_children(visit)
        return groups[stmt]

    return visit(root)


def _fuse(expr: Expr) -> Expr:
    match expr:
        case Binary(Op.ADD, Binary(Op.ADD, a, b), c) | Binary(Op.ADD, a, Binary(Op.ADD, b, c)):
            return Ternary(Op.ADD3, a, b, c) if _fits_add3(a, b, c) else expr
        case Binary(Op.ADD, a, Binary(Op.MUL, b, c)) | Binary(Op.ADD, Binary(Op.MUL, b, c), a):
            pass
        case Binary(Op.SUB, a, Binary(Op.MUL, b, c)):
            b = Neg(b)
        case Binary(Op.SUB, Binary(Op.MUL, b, c), a):
            a = Neg(a)
        case _:
            return expr
    fits = _fits_integer_mad(a, b, c) or all(map(_is_f32_register, (a, b, c)))
    return Ternary(Op.MAD, a, b, c) if fits else expr


def _encoded_type(operand: Expr) -> Type:
    return S16 if isinstance(operand, Int) and S16.min <= operand.value <= S16.max else operand.type


def _fits_add3(a: Expr, b: Expr, c: Expr) -> bool:
    """Only the last operand can be an immediate, and of 16 bits."""
    if isinstance(a, Const) or isinstance(b, Const) or (isinstance(c, Const) and _encoded_type(c) is not S16):
        return False
    return all(operand.type in (S16, U16, S32, U32) for operand in (a, b, c))


def _fits_integer_mad(a: Expr, b: Expr, c: Expr) -> bool:
    return (
        _encoded_type(a) in (S32, U32) and _encoded_type(b) in (S32, U32) and _encoded_type(c) in (S16, U16)
    )


def _is_f32_register(operand: Expr) -> bool:
    is_immediate = is_const(operand) and (not isinstance(operand, Shuffle) or operand.is_broadcast)
    return operand.type.base is F32 and not is_immediate
