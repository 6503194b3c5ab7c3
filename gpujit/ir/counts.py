"""The size of a kernel, for seeing what an edit of the pipeline costs or saves."""

from __future__ import annotations

from typing import NamedTuple

from gpujit.arith import div_up
from gpujit.ir.expr import Binary, Cast, Expr, Neg, Select, Shuffle, Ternary, as_int
from gpujit.ir.funcs import Builtin, Eltwise, Reduce, Reorder, Send
from gpujit.ir.scopes import peak_regs
from gpujit.ir.stmt import Call, For, If, Let, Stmt, Store, While
from gpujit.ir.traverse import subexpressions, walk
from gpujit.ir.types import F32


class Counts(NamedTuple):
    """Of the code as written: a loop's body counts once."""

    instructions: int  # estimated from the IR, messages included; machine code has more
    messages: int
    peak_regs: int  # of lets and buffers, without the arguments and temporaries of machine code


def count_code(body: Stmt, grf_size: int) -> Counts:
    """Count a kernel's `body`, or that of any stage, ours or oneDNN's."""
    instructions = messages = 0
    for stmt in walk(body):
        instructions += _own_instructions(stmt, grf_size)
        for expr in stmt.exprs:
            instructions += sum(map(_node_instructions, subexpressions(expr)))
        if isinstance(stmt, Call) and isinstance(stmt.func, Send):
            messages += 1
    return Counts(instructions, messages, peak_regs(body, grf_size))


def _node_instructions(node: Expr) -> int:
    match node:
        case Binary() | Ternary() | Select() | Neg() | Cast():
            return 1
        case Shuffle() if not node.is_broadcast:
            return len(node.children)  # a move for each distinct lane
    return 0


def _own_instructions(stmt: Stmt, grf_size: int) -> int:
    """Those that the statement takes beside its expressions."""
    match stmt:
        case Let(value=Expr() as value) | Store(value=value):
            return 0 if _node_instructions(value) else 1  # an operation writes its result in place
        case For():
            return 4  # set the counter, add, compare and jump
        case If() | While():
            return 1
        case Call():
            return _call_instructions(stmt, grf_size)
    return 0


def _call_instructions(call: Call, grf_size: int) -> int:
    widest_write = 2 * grf_size
    match call.func:
        case Reorder(src, dst) | Reduce(src, dst):
            return div_up(max(src.size_bytes(), dst.size_bytes()), widest_write)
        case Eltwise():
            return div_up(as_int(call.arg(0)) * F32.size, widest_write)
        case Builtin.ZERO_OUT:
            return div_up(as_int(call.arg(1)), widest_write)
    return 1
