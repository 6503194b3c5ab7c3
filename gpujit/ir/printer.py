"""The IR in oneDNN's syntax. `@{...}` annotations add what oneDNN's own printer leaves out.

In oneDNN: `ir_printer_t` (gemm/jit/dsl/ir/ir.cpp).
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Final

from gpujit.ir.expr import (
    Binary,
    Bool,
    Cast,
    Expr,
    Float,
    Int,
    Load,
    Neg,
    Ptr,
    Select,
    Shuffle,
    Ternary,
    Var,
    round_to_f32,
)
from gpujit.ir.funcs import Builtin, Dpas, Eltwise, Func, Mad, Reduce, Reorder, Send
from gpujit.ir.interning import node_cache
from gpujit.ir.ops import Op
from gpujit.ir.stmt import EMPTY, Alloc, Call, For, Group, If, Let, Seq, Stmt, Store, While, statements

ANNOTATION: Final = re.compile(r"@\{[^}]*\}")
PREFIX_OPS: Final = frozenset({Op.MIN, Op.MAX, Op.DIV_UP, Op.IDIV, Op.IMOD})

_func_text: Final[dict[Func, tuple[str, str]]] = node_cache()


def strip_annotations(text: str) -> str:
    return ANNOTATION.sub("", text)


def format_expr(expr: Expr) -> str:
    if (text := expr.text) is None:
        text = expr.text = _spell(expr, format_expr)
    return text


def format_stmt(root: Stmt, annotate: bool = False) -> str:
    text = _Printer({}).text_of(root)
    return text if annotate else strip_annotations(text)


def stage_printer() -> Callable[[Stmt], str]:
    """Gives annotated text. The stages of a kernel share most statements, which it spells only once."""
    spelled: dict[Stmt, str] = {}
    return lru_cache(maxsize=2)(lambda root: _Printer(spelled).text_of(root))  # most passes change nothing


def _spell(expr: Expr, show: Callable[[Expr], str]) -> str:
    match expr:
        case Binary(op, a, b):
            if op in PREFIX_OPS:
                return f"{op.value}({show(a)}, {show(b)})"
            return f"({show(a)} {op.value} {show(b)})"
        case Int(value):
            return str(value)
        case Var(name):
            return name
        case Ptr(base, offset):
            return f"{show(base)}[{show(offset)}]"
        case Load(type_, buf, offset, None):
            index, inside = divmod(offset, type_.size)
            return f"{show(buf)}.{type_}({index})" + (f"@{{off={offset}}}" if inside else "")
        case Load(type_, buf, offset, stride):
            return f"{show(buf)}[{offset}].{type_}<{stride}>"
        case Shuffle(children, indices):
            texts = [show(child) for child in children]
            if len(texts) == 1:
                return f"bcast{len(indices)}({texts[0]})"
            return f"({', '.join([texts[i] for i in indices])})"
        case Cast(type_, a, saturate):
            return f"{type_}{'.sat' if saturate else ''}({show(a)})"
        case Bool(value):
            return "true" if value else "false"
        case Float(value):
            return f"{value:g}@{{{expr.type} {value:.17g}}}"
        case Neg(a):
            return f"-{show(a)}"
        case Select(cond, a, b):
            return f"({show(cond)} ? {show(a)} : {show(b)})"
        case Ternary(op, a, b, c):
            return f"{op.value}({show(a)}, {show(b)}, {show(c)})"
    raise TypeError(f"{type(expr).__name__} has no syntax")


def format_func(func: Func) -> tuple[str, str]:
    """The name of `func`, and the annotation that ends a call to it."""
    if (known := _func_text.get(func)) is None:
        name, facts = _spell_func(func)
        known = _func_text[func] = name, f"@{{{' '.join(facts)}}}" if facts else ""
    return known


def _spell_func(func: Func) -> tuple[str, list[str]]:
    match func:
        case Send():
            return _spell_send(func)
        case Dpas() | Mad():
            facts = [f"dst={func.dst_type} src1={func.src1_type} src2={func.src2_type}"]
            if isinstance(func, Mad):
                return f"madx{func.simd}", [*facts, f"strides={func.src1_stride},{func.src2_stride}"]
            if func.is_dp4a:
                return f"dp4a.x{func.simd}", facts
            name = "dpasw" if func.is_dpasw else "dpas"
            return f"{name}{func.depth}x{func.rows}.x{func.simd}", facts
        case Reorder(src, dst) | Reduce(src, dst):
            facts = [
                f"{side}_strides={','.join(str(block.stride) for block in reversed(layout.blocks))}"
                for side, layout in (("src", src), ("dst", dst))
                if not layout.is_dense
            ]
            return f"{type(func).__name__.lower()}[{src}, {dst}]", facts
        case Eltwise(alg):
            return alg, [
                f"{key}={round_to_f32(getattr(func, key)):.9g}" for key in ("scale", "alpha", "beta")
            ]
        case Builtin():
            return func.value, []


def _spell_send(send: Send) -> tuple[str, list[str]]:
    facts = ["slm" if send.slm else "a64"]
    if send.lsc:
        facts.append("lsc")
    if not send.has_all_slots:
        facts.append(f"slot_mask={send.slot_mask:#x}")
    if block := send.block_2d:
        name = f"{send.op.value}_2d.{send.type}.{block.count}x{block.height}x{block.width}"
        if block.vnni or block.transpose:
            name += "."
        if block.vnni:
            name += "v"
        if block.transpose:
            name += "t"
        if block.surface:
            facts.append(f"surface={','.join(map(format_expr, block.surface))}")
    else:
        name = f"{send.op.value}.{send.type}" + (f"x{send.slots}" if send.is_scattered else "")
    if not send.fill:
        name += ".nofill"
    if send.cache_hint:
        name += f".cache:{send.cache_hint}"
    return name, facts


class _Printer:
    def __init__(self, spelled: dict[Stmt, str]) -> None:
        self.spelled = spelled  # calls and stores, where no variable is hidden
        self.lines: list[str] = []
        self.bindings: dict[str, list[Var]] = {}
        self.hidden: set[Var] = set()  # in scope, but behind a later variable of the same name

    def text_of(self, root: Stmt) -> str:
        self.emit(root, "", 0)
        return "\n".join(self.lines)

    def show(self, expr: Expr) -> str:
        if not self.hidden or self.hidden.isdisjoint(expr.variables):
            return expr.text or format_expr(expr)
        if isinstance(expr, Var):
            return f"{expr.name}@{{outer={self.bindings[expr.name][::-1].index(expr)}}}"
        return _spell(expr, self.show)

    def bind(self, var: Var) -> None:
        stack = self.bindings.setdefault(var.name, [])
        if stack:
            self.hidden.add(stack[-1])
            self.hidden.discard(var)
        stack.append(var)

    def unbind(self, var: Var) -> None:
        stack = self.bindings[var.name]
        stack.pop()
        if stack:
            if var in stack:
                self.hidden.add(var)
            self.hidden.discard(stack[-1])

    def spell(self, stmt: Call | Store) -> str:
        show = self.show
        if isinstance(stmt, Call):
            name, facts = format_func(stmt.func)
            args = ", ".join(["(nil)" if arg is None else show(arg) for arg in stmt.args])
            if stmt.atomic or stmt.forwards or stmt.token is not None:
                facts = f" {{{', '.join(_marks(stmt))}}}{facts}"
            return f"{name}({args}){facts}"
        mask = ""
        if stmt.mask is not None:
            mask = f", mask = {show(stmt.mask)}" + (" [FILL]" if stmt.fill else "")
        return f"{show(stmt.target)} = {show(stmt.value)}{mask}"

    def emit(self, stmt: Stmt, indent: str, usage: int) -> None:
        """`usage` is the register bytes of the enclosing lets and allocs."""
        add, show = self.lines.append, self.show
        if isinstance(stmt, (Call, Store)):
            if self.hidden:
                line = self.spell(stmt)
            elif not (line := self.spelled.get(stmt, "")):
                line = self.spelled[stmt] = self.spell(stmt)
            add(indent + line)
        elif isinstance(stmt, Seq):
            for child in stmt.stmts:
                self.emit(child, indent, usage)
        elif isinstance(stmt, Let):
            value = "(nil)" if stmt.value is None else show(stmt.value)
            add(f"{indent}{stmt.var.name}.{stmt.var.type} = {value}@{{n={len(statements(stmt.body))}}}")
            self.bind(stmt.var)
            self.emit(stmt.body, indent, usage + stmt.register_bytes)
            self.unbind(stmt.var)
        elif isinstance(stmt, Alloc):
            usage += stmt.register_bytes(1)
            facts = f"{stmt.memory.value} n={len(statements(stmt.body))}"
            if stmt.bank_conflict:
                facts += " bank_conflict"
            if stmt.permutation:
                facts += " permute=" + ",".join(f"{old}:{new}" for old, new in stmt.permutation)
            add(f"{indent}alloc {stmt.buf.name}[{stmt.size}](mem_usage: {usage})@{{{facts}}}")
            self.bind(stmt.buf)
            self.emit(stmt.body, indent, usage)
            self.unbind(stmt.buf)
        else:
            self.emit_braces(stmt, indent, usage)

    def emit_braces(self, stmt: Stmt, indent: str, usage: int) -> None:
        add, show, inner = self.lines.append, self.show, indent + "  "
        match stmt:
            case For(var, init, bound, body, step, unroll):
                i = var.name
                hint = "" if unroll == 1 else f"[unroll: {unroll}] "
                add(f"{indent}for ({i} = {show(init)}; {i} < {show(bound)}; {i} += {show(step)}) {hint}{{")
                self.bind(var)
                self.emit(body, inner, usage)
                self.unbind(var)
            case If(cond, body, else_body):
                add(f"{indent}if ({show(cond)}) {{")
                self.emit(body, inner, usage)
                if else_body is not EMPTY:
                    add(f"{indent}}} else {{")
                    self.emit(else_body, inner, usage)
            case While(cond, body):
                add(f"{indent}while ({show(cond)}) {{")
                self.emit(body, inner, usage)
            case Group(label, body):
                add(f"{indent}{label} {{")
                self.emit(body, inner, usage)
        add(f"{indent}}}")


def _marks(call: Call) -> list[str]:
    marks = {"Atomic": call.atomic, "Fwd": call.forwards, f"${call.token}": call.token is not None}
    return [mark for mark, is_set in marks.items() if is_set]
