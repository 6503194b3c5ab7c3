"""inject_external_var_let: declare each variable that the kernel uses and nothing in it defines.

In oneDNN: `inject_external_var_let` (jit/pass/pass.cpp).
"""

from __future__ import annotations

from gpujit.ir.context import Context
from gpujit.ir.expr import Var
from gpujit.ir.stmt import Let, Stmt, nest
from gpujit.ir.traverse import bound_variable


def inject_external_var_let(body: Stmt, context: Context) -> Stmt:
    defined: set[Var] = set()
    external: dict[Var, None] = {}

    def visit(stmt: Stmt) -> None:
        if (bound := bound_variable(stmt)) is not None:
            defined.add(bound)
        for expr in stmt.exprs:
            if not expr.variables <= defined:
                external.update(dict.fromkeys(expr.variables - defined))
        for child in stmt.children:
            visit(child)
        if bound is not None:
            defined.discard(bound)

    visit(body)
    return nest([Let(var, None) for var in sorted(external, key=lambda var: var.name, reverse=True)], body)
