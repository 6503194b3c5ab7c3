"""Reads the printer's annotated syntax back, losing nothing that the text holds."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Final

from gpujit.errors import Unimplemented
from gpujit.ir.expr import (
    FALSE,
    TRUE,
    Binary,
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
    as_int,
    broadcast,
    buffer,
)
from gpujit.ir.funcs import (
    ALL_SLOTS,
    Block2d,
    Builtin,
    Dpas,
    Eltwise,
    Func,
    Mad,
    Reduce,
    Reorder,
    Send,
    SendOp,
)
from gpujit.ir.layout import Layout
from gpujit.ir.ops import Op
from gpujit.ir.stmt import EMPTY, Alloc, Call, For, Group, If, Let, Memory, Stmt, Store, While, seq
from gpujit.ir.types import HWORD, OWORD, POINTER, S32, U16, U32, U64, Type, find_type, parse_type

# Our limits on input, which keep every traversal of it within the recursion limit.
MAX_EXPR_DEPTH: Final = 1_000
MAX_SCOPE_DEPTH: Final = 8_000

_TOKEN: Final = re.compile(
    r"-?(?:[\d.]+(?:e[+-]\d+)?|inf|nan)@\{f[^}]*\}"  # float
    r"|\(-?\d+(?:, -?\d+)+\)"  # vector of integers
    r"|-?\d+|\(nil\)|\.\w+<\d+>| [^\s\w(-]+ | - | prelu "
    r"|[A-Za-z_]\w*(?:@\{outer=\d+\})?(?:\.\w+)?\(?|@\{[^}]*\}|, |."
)
_LET: Final = re.compile(r"(\w+)\.(\w+) = (.*?)(?:@\{n=(\d+)\})?")
_ALLOC: Final = re.compile(r"alloc (\w+)\[(\d+)\](?:\(mem_usage: \d+\))?(?:@\{([^}]*)\})?")
_FOR: Final = re.compile(r"for \((\w+) = (.*); \1 < (.*); \1 \+= (.*)\) (?:\[unroll: (\d+)\] )?\{")
_CALL: Final = re.compile(r"(re\w+\[.*?\]|[\w.:]+)\((.*)\)(?: \{([^}]*)\})?(?:@\{([^}]*)\})?")
_SEND: Final = re.compile(
    r"(\w+?)(_2d)?\.(\w+)(?:\.(\d+)x(\d+)x(\d+)(?:\.([vt]+))?)?(\.nofill)?(?:\.cache:(\w+))?"
)
_INFIX: Final = {f" {op.value} ": op for op in Op}
_PREFIX: Final = {op.value: op for op in Op if op.value[0].isalpha()}
_BUILTINS: Final = {builtin.value: builtin for builtin in Builtin}
_UNDECLARED_TYPES: Final = ((r"local_id\d", U16), (r"\w+_magic", U64), (r"\w+_grid_size", U32))
_LITERALS: Final = {"true": TRUE, "false": FALSE}


class ParseError(ValueError):
    def __init__(self, line: int, text: str, cause: str) -> None:
        super().__init__(f"IR line {line}: {cause}: {text[:160]}")
        self.line, self.text, self.cause = line, text, cause


def parse_stmt(text: str, free: dict[str, Var] | None = None, rename: Callable[[str], str] = str) -> Stmt:
    """Parse a kernel or a part of one. Undeclared names are looked up in `free`, or added to it.

    A let or alloc with no `@{n=}` reaches to the end of the block that it is in. `rename` names each
    variable that the kernel defines for itself, in order of definition.

    Raises `Unimplemented` where the text marks a fact as `@{unknown=WHAT}`.
    """
    if unknown := "@{unknown=" in text and re.search(r"@\{unknown=([^}\n]*)", text):
        raise Unimplemented(f"the log omits {unknown[1][:200]}")
    parser = _StmtParser({} if free is None else free, rename)
    number, line = 0, ""
    try:
        for number, line in enumerate(text.split("\n"), 1):  # noqa: B007
            if line := line.strip():
                parser.read(line)
        return parser.finish()
    except ValueError as error:
        raise ParseError(number, line, str(error)) from None


def parse_expr(text: str, free: dict[str, Var] | None = None) -> Expr:
    try:
        return _ExprParser({} if free is None else free).one(text)
    except ValueError as error:
        raise ParseError(1, text, str(error)) from None


def _shuffle(lanes: list[Expr]) -> Expr:
    slots: dict[Expr, int] = {}
    indices = tuple([slots.setdefault(lane, len(slots)) for lane in lanes])
    if len(slots) == 1:  # written out, so oneDNN did not know it for a broadcast
        return Shuffle(tuple(lanes), tuple(range(len(lanes))))
    return Shuffle(tuple(slots), indices)


_type_named: Final = lru_cache(maxsize=4096)(find_type)


class _ExprParser:
    def __init__(self, free: dict[str, Var]) -> None:
        self.free = free
        self.bindings: dict[str, list[Var]] = {}
        self.constants: dict[str, Expr] = dict(_LITERALS)
        self.tokens: list[str] = []  # reversed, so that the next is popped

    def one(self, text: str) -> Expr:
        found = self.several(text)
        if len(found) != 1 or found[0] is None:
            raise ValueError("expected one expression")
        return found[0]

    def several(self, text: str) -> list[Expr | None]:
        self.tokens = tokens = ["", *_TOKEN.findall(text)[::-1]]
        found: list[Expr | None] = []
        while tokens[-1]:
            if found:
                self.expect(", ")
            if tokens[-1] == "(nil)":
                tokens.pop()
                found.append(None)
            else:
                found.append(self.expr(0))
        return found

    def expect(self, wanted: str) -> None:
        if (token := self.tokens.pop()) != wanted:
            raise ValueError(f"expected '{wanted.strip()}', found '{token.strip()}'")

    def variable(self, name: str, type_: Type) -> Var:
        if stack := self.bindings.get(name):
            return stack[-1]
        if "@" in name:
            name, _, skip = name.partition("@{outer=")
            if int(skip[:-1]) >= len(stack := self.bindings.get(name, [])):
                raise ValueError(f"no outer '{name}' is in scope")
            return stack[-1 - int(skip[:-1])]
        if name not in self.free:
            # v2's first stage uses its arguments before anything declares them.
            guess = next((t for pattern, t in _UNDECLARED_TYPES if re.fullmatch(pattern, name)), type_)
            self.free[name] = Var(name, guess)
        return self.free[name]

    def operands(self, found: list[Expr], depth: int) -> list[Expr]:
        while self.tokens[-1] == ", ":
            self.tokens.pop()
            found.append(self.expr(depth))
        self.expect(")")
        return found

    def expr(self, depth: int) -> Expr:
        if depth > MAX_EXPR_DEPTH:
            raise ValueError(f"an expression is nested more than {MAX_EXPR_DEPTH} deep")
        tokens, depth = self.tokens, depth + 1
        token = tokens.pop()
        if token == "(":
            first = self.expr(depth)
            if (op := _INFIX.get(tokens[-1])) is not None:
                tokens.pop()
                second = self.expr(depth)
                self.expect(")")
                return Binary(op, first, second)
            if tokens[-1] == " ? ":
                tokens.pop()
                chosen = self.expr(depth)
                self.expect(" : ")
                otherwise = self.expr(depth)
                self.expect(")")
                return Select(first, chosen, otherwise)
            lanes = self.operands([first], depth)
            return first if len(lanes) == 1 else _shuffle(lanes)
        if (constant := self.constants.get(token)) is not None:
            return constant
        if token == "-":
            return Neg(self.expr(depth))
        if "@{f" in token or not (token[:1].isalpha() or token[:1] == "_"):
            constant = self.constants[token] = _constant(token)
            return constant
        if token[-1] == "(":
            return self.application(token[:-1], self.operands([self.expr(depth)], depth))
        if tokens[-1] != "[":
            return self.variable(token, S32)
        tokens.pop()
        base, offset = self.variable(token, POINTER), self.expr(depth)
        self.expect("]")
        if tokens[-1].startswith(".") and tokens[-1].endswith(">"):
            type_name, _, stride = tokens.pop()[1:-1].partition("<")
            return Load(parse_type(type_name), base, as_int(offset), int(stride))
        return Ptr(base, offset)

    def application(self, head: str, args: list[Expr]) -> Expr:
        name, _, suffix = head.partition(".")
        if len(args) == 1:
            if suffix and (type_ := _type_named(suffix)):
                offset = as_int(args[0]) * type_.size
                if self.tokens[-1].startswith("@{off="):
                    offset = int(self.tokens.pop()[6:-1])
                return Load(type_, self.variable(name, POINTER), offset)
            if suffix in ("", "sat") and (type_ := _type_named(name)):
                return Cast(type_, args[0], suffix == "sat")
            if re.fullmatch(r"bcast[1-9]\d{0,3}", head):
                return broadcast(args[0], int(head[5:]))
        elif (op := _PREFIX.get(head)) is not None:
            if len(args) == 2 and op not in (Op.ADD3, Op.MAD):
                return Binary(op, *args)
            if len(args) == 3 and op in (Op.ADD3, Op.MAD, Op.IDIV, Op.IMOD):
                return Ternary(op, *args)
        raise ValueError(f"'{head}' with {len(args)} operand(s) is not known")


def _integer(text: str) -> Expr:
    if not -(1 << 63) <= (value := int(text)) < 1 << 63:
        raise ValueError(f"{text[:40]} does not fit in 64 bits")
    return Int(value)


def _constant(token: str) -> Expr:
    if match := re.fullmatch(r".*@\{(\w+) (\S+)\}", token):
        return Float(float(match[2]), parse_type(match[1]))
    if re.fullmatch(r"-?\d+", token):
        return _integer(token)
    if re.fullmatch(r"\([-\d, ]+\)", token):
        return _shuffle([_integer(lane) for lane in token[1:-1].split(", ")])
    raise ValueError(f"expected an expression, found '{token.strip()}'")


class _Facts(dict[str, str]):
    """The words of one annotation."""

    def __init__(self, text: str | None) -> None:
        super().__init__(word.partition("=")[::2] for word in (text or "").split())

    def __missing__(self, key: str) -> str:
        raise ValueError(f"the annotation '{key}' is missing")

    def numbers(self, key: str) -> list[int]:
        return [int(number) for number in self[key].split(",")]

    def operand_types(self) -> tuple[Type, Type, Type]:
        return parse_type(self["dst"]), parse_type(self["src1"]), parse_type(self["src2"])


@lru_cache(maxsize=4096)
def parse_func(name: str, annotation: str | None) -> Func:
    facts = _Facts(annotation)
    if name in _BUILTINS:
        return _BUILTINS[name]
    if match := re.fullmatch(r"madx(\d+)", name):
        src1_stride, src2_stride = facts.numbers("strides")
        return Mad(int(match[1]), *facts.operand_types(), src1_stride, src2_stride)
    if match := re.fullmatch(r"(?:dp4a|dpas(w?)(\d+)x(\d+))\.x(\d+)", name):
        return Dpas(
            int(match[4]), int(match[2] or 1), int(match[3] or 1), *facts.operand_types(), bool(match[1])
        )
    if match := re.fullmatch(r"(reorder|reduce)\[(.*), (.*)\]", name):
        src, dst = (
            Layout.parse(text, facts.numbers(key) if key in facts else None)
            for key, text in (("src_strides", match[2]), ("dst_strides", match[3]))
        )
        return Reorder(src, dst) if match[1] == "reorder" else Reduce(src, dst)
    if match := _SEND.fullmatch(name):
        return _send(match, facts)
    if not name.isidentifier():
        raise ValueError(f"unknown function '{name}'")
    return Eltwise(name, float(facts["scale"]), float(facts["alpha"]), float(facts["beta"]))


def _send(match: re.Match[str], facts: _Facts) -> Send:
    op, is_2d, shape, count, height, width, flags, nofill, cache_hint = match.groups("")
    slots, block = 1, None
    if is_2d:
        surface = None
        if "surface" in facts:
            surface_width, surface_height, pitch = map(Int, facts.numbers("surface"))
            surface = surface_width, surface_height, pitch
        block = Block2d(int(count), int(height), int(width), "v" in flags, "t" in flags, surface)
    elif not shape.startswith((OWORD.kind, HWORD.kind)):
        shape, _, slot_count = shape.rpartition("x")
        if not 1 <= (slots := int(slot_count)) <= 32:
            raise ValueError(f"a message cannot have {slots} slots")
    slot_mask = int(facts["slot_mask"], 16) if "slot_mask" in facts else ALL_SLOTS
    slm, lsc = "slm" in facts, "lsc" in facts
    return Send(SendOp(op), parse_type(shape), slots, slm, lsc, not nofill, slot_mask, block, cache_hint)


@dataclass(slots=True)
class _Open:
    """A statement whose body is still being read."""

    close: Callable[[Stmt], Stmt]
    name: str = ""  # of the variable that it binds, as the text has it
    braced: bool = False
    count: int | None = None  # statements in the scope of a let or alloc
    body: list[Stmt] = field(default_factory=list)


class _StmtParser(_ExprParser):
    def __init__(self, free: dict[str, Var], rename: Callable[[str], str]) -> None:
        super().__init__(free)
        self.rename = rename
        self.open = [_Open(lambda body: body, braced=True)]

    def begin(self, scope: _Open, var: Var | None = None) -> None:
        if len(self.open) > MAX_SCOPE_DEPTH:
            raise ValueError(f"statements are nested more than {MAX_SCOPE_DEPTH} deep")
        if var is not None:
            self.bindings.setdefault(scope.name, []).append(var)
        self.open.append(scope)
        if scope.count == 0:
            self.add(self.end())

    def end(self) -> Stmt:
        scope = self.open.pop()
        if scope.name:
            self.bindings[scope.name].pop()
        return scope.close(seq(scope.body))

    def add(self, stmt: Stmt) -> None:
        while True:
            scope = self.open[-1]
            scope.body.append(stmt)
            if len(scope.body) != scope.count:
                return
            stmt = self.end()

    def end_block(self) -> Stmt:
        while not (scope := self.open[-1]).braced:
            if scope.count is not None:
                raise ValueError(f"the scope of '{scope.name}' is cut short")
            self.add(self.end())
        return self.end()

    def finish(self) -> Stmt:
        root = self.end_block()
        if self.open:
            raise ValueError("a '}' is missing")
        return root

    def read(self, line: str) -> None:
        if line[0] == "}":
            self.read_closing_brace(line)
        elif line[-1] == "{":
            self.read_opening_brace(line)
        elif match := _ALLOC.fullmatch(line):
            self.read_alloc(match[1], int(match[2]), _Facts(match[3]))
        elif " = " not in line:
            self.read_call(line)
        elif match := _LET.fullmatch(line):
            value = None if match[3] == "(nil)" else self.one(match[3])
            let = Let(Var(match[1] if value is None else self.rename(match[1]), parse_type(match[2])), value)
            self.begin(_Open(let.with_body, match[1], count=int(match[4]) if match[4] else None), let.var)
        else:
            self.read_store(line)

    def read_closing_brace(self, line: str) -> None:
        stmt = self.end_block()
        if not self.open:
            raise ValueError("this '}' closes nothing")
        if line == "}":
            self.add(stmt)
        elif line == "} else {" and isinstance(stmt, If):
            self.begin(_Open(lambda body: If(stmt.cond, stmt.body, body), braced=True))
        else:
            raise ValueError("not a statement")

    def read_opening_brace(self, line: str) -> None:
        if match := _FOR.fullmatch(line):
            init, bound, step = (self.one(text) for text in match.groups()[1:4])
            loop = For(Var(self.rename(match[1])), init, bound, EMPTY, step, int(match[5] or 1))
            self.begin(_Open(loop.with_body, match[1], braced=True), loop.var)
        elif match := re.fullmatch(r"(if|while) \((.*)\) \{", line):
            kind, cond = If if match[1] == "if" else While, self.one(match[2])
            self.begin(_Open(lambda body: kind(cond, body), braced=True))
        elif match := re.fullmatch(r"(\w*) \{|\{", line):
            self.begin(_Open(Group(match[1] or "").with_body, braced=True))
        else:
            raise ValueError("not a statement")

    def read_alloc(self, name: str, size: int, facts: _Facts) -> None:
        memory = next((memory for memory in Memory if memory.value in facts), Memory.GRF)
        pairs = tuple(
            (int(old), int(new)) for old, new in re.findall(r"(\d+):(\d+)", facts.get("permute", ""))
        )
        buf = buffer(name if memory is Memory.GLOBAL else self.rename(name))
        alloc = Alloc(buf, size, memory, EMPTY, "bank_conflict" in facts, pairs)
        self.begin(_Open(alloc.with_body, name, count=int(facts["n"]) if "n" in facts else None), buf)

    def read_call(self, line: str) -> None:
        if (match := _CALL.fullmatch(line)) is None:
            raise ValueError("not a statement")
        marks = match[3] or ""
        token = int(marks.partition("$")[2]) if "$" in marks else None
        func, args = parse_func(match[1], match[4]), tuple(self.several(match[2]))
        self.add(Call(func, args, "Atomic" in marks, token, "Fwd" in marks))

    def read_store(self, line: str) -> None:
        left, _, right = line.partition(" = ")
        value_text, _, mask_text = right.partition(", mask = ")
        target, value = self.one(left), self.one(value_text)
        if not isinstance(target, Load):
            raise ValueError("only registers can be assigned to")
        if target.type is not value.type:
            raise ValueError(f"a store of {target.type} is given {value.type}")
        mask = self.one(mask_text.removesuffix(" [FILL]")) if mask_text else None
        self.add(Store(target.buf, target.offset, value, target.stride, mask, mask_text.endswith(" [FILL]")))
