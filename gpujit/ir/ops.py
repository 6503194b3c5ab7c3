"""The operators of the IR, and what they compute on constants.

In oneDNN: `op_kind_t` (gemm/jit/dsl/ir/core.hpp).
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from enum import Enum
from typing import Any, Final


class Op(Enum):
    ADD = "+"
    SUB = "-"
    MUL = "*"
    DIV = "/"
    MOD = "%"
    SHL = "<<"
    SHR = ">>"
    MIN = "min"
    MAX = "max"
    LT = "<"
    LE = "<="
    GT = ">"
    GE = ">="
    EQ = "=="
    NE = "!="
    AND = "&&"
    OR = "||"
    XOR = "^"
    PRELU = "prelu"
    DIV_UP = "div_up"
    ADD3 = "add3"
    MAD = "mad"
    IDIV = "idiv"
    IMOD = "imod"

    __hash__ = object.__hash__  # Enum's own is a Python call, on the hottest path we have


COMPARISONS: Final = frozenset({Op.LT, Op.LE, Op.GT, Op.GE, Op.EQ, Op.NE})
BITWISE: Final = frozenset({Op.AND, Op.OR, Op.XOR})
COMMUTATIVE: Final = BITWISE | {Op.ADD, Op.MUL, Op.MIN, Op.MAX, Op.EQ, Op.NE}

# Integer `/` rounds down and `%` is never negative, in the IR as in Python.
SCALAR_OPS: Final[dict[Op, Callable[[Any, Any], Any]]] = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: lambda a, b: a / b if isinstance(a, float) or isinstance(b, float) else a // b,
    Op.MOD: operator.mod,
    Op.DIV_UP: lambda a, b: -(-a // b),
    Op.SHL: operator.lshift,
    Op.SHR: operator.rshift,
    Op.MIN: min,
    Op.MAX: max,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.GT: operator.gt,
    Op.GE: operator.ge,
    Op.EQ: operator.eq,
    Op.NE: operator.ne,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.PRELU: lambda a, b: a if a > 0 else a * b,
}
