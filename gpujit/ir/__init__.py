"""The IR: types, expressions, statements, calls, and their text. docs/ir.md has the grammar."""

from gpujit.ir.expr import Expr
from gpujit.ir.interpreter import allow_deep_recursion
from gpujit.ir.printer import format_expr, format_stmt
from gpujit.ir.stmt import Stmt

allow_deep_recursion()

# Nodes show as oneDNN's text. The printer needs every kind of node, so they cannot import it in turn.
Expr.__repr__ = format_expr  # type: ignore[assignment]
Stmt.__repr__ = format_stmt  # type: ignore[assignment]
