"""Well-formedness of a kernel: scopes, types and the arguments of calls.

Our own check. oneDNN asserts some of this as it makes each node.
"""

from __future__ import annotations

from typing import Final

from gpujit.errors import PassError
from gpujit.ir.expr import Const, Var
from gpujit.ir.funcs import Builtin, Dpas, Eltwise, Mad, Reduce, Reorder, Send
from gpujit.ir.stmt import Call, For, If, Let, Stmt, Store, While
from gpujit.ir.traverse import bound_variable
from gpujit.ir.types import BOOL

# inject_slm_reorder leaves out the last three arguments of the sends that it makes.
_ARGUMENT_COUNTS: Final = {Send: (4, 7), Dpas: (4,), Mad: (4,), Reorder: (2,), Reduce: (2,), Eltwise: (2, 3)}


def verify(root: Stmt) -> None:
    """Raise `PassError` at the first statement that is not well formed."""
    in_scope: set[Var] = set()

    def visit(stmt: Stmt) -> None:
        if fault := _fault(stmt, in_scope):
            raise PassError("verifier", stmt, fault)
        var = bound_variable(stmt)
        if fresh := var is not None and var not in in_scope:
            in_scope.add(var)
        for child in stmt.children:
            visit(child)
        if fresh and var is not None:
            in_scope.remove(var)

    visit(root)


def is_well_formed(root: Stmt) -> bool:
    try:
        verify(root)
    except PassError:
        return False
    return True


def _fault(stmt: Stmt, in_scope: set[Var]) -> str:
    for expr in stmt.exprs:
        if not expr.variables <= in_scope:
            return f"'{min(var.name for var in expr.variables - in_scope)}' is not in scope"
    if isinstance(stmt, Call):
        func = stmt.func
        counts = _ARGUMENT_COUNTS.get(type(func), (2,) if func is Builtin.ZERO_OUT else (0,))
        if len(stmt.args) not in counts:
            return f"the call has {len(stmt.args)} arguments, not {counts[-1]}"
    elif isinstance(stmt, Store):
        if stmt.mask is not None and stmt.mask.type is not BOOL.x(stmt.value.type.lanes):
            return f"a {stmt.mask.type} cannot mask a {stmt.value.type}"
    elif isinstance(stmt, Let):
        if (
            stmt.value is not None
            and not isinstance(stmt.value, Const)
            and stmt.value.type is not stmt.var.type
        ):
            return f"a {stmt.var.type} is bound to a {stmt.value.type}"
    elif isinstance(stmt, (If, While)):
        if not stmt.cond.type.is_bool:
            return f"the condition is a {stmt.cond.type}"
    elif isinstance(stmt, For) and not all(expr.type.is_int and expr.type.lanes == 1 for expr in stmt.exprs):
        return "a loop needs scalar integer bounds"
    return ""
