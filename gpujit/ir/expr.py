"""Immutable, interned expressions: `is`, `==` and `hash` compare spelling and cost O(1).

A class constructs exactly the node asked for. Python's operators (`+ - * // % << >> & | ^ < <= > >=`
and unary minus) and the lower-case functions also fold a node whose operands are all constant, as
oneDNN's operators do, and nothing more: `x + 0` stays as it is.

In oneDNN: `expr_impl_t` (gemm/jit/dsl/ir/core.hpp); `const_fold_non_recursive`
(gemm/jit/dsl/ir/pass/simplify.cpp).
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, Final, TypeAlias

from gpujit.ir.interning import INTERNED, node_cache
from gpujit.ir.ops import BITWISE, COMMUTATIVE, COMPARISONS, SCALAR_OPS, Op
from gpujit.ir.types import BOOL, F32, F64, POINTER, S32, S64, U32, Type, common_type

# Bits of `Expr.holds`, with which a pass skips a whole subtree at once.
HOLDS_LOAD: Final = 1
HOLDS_DIVISION: Final = 2  # `/` or `%`
HOLDS_LOGIC: Final = 4  # `&&` or `||` of scalar bools
HOLDS_TERNARY: Final = 8
HOLDS_FOLDABLE: Final = 16  # a node that `fold` may change
HOLDS_SUM: Final = 32  # a binary `+`
HOLDS_NARY: Final = 64  # a node of the simplifier's n-ary form
_HOLDS_OF_OP: Final = dict.fromkeys(Op, 0) | {
    Op.DIV: HOLDS_DIVISION,
    Op.MOD: HOLDS_DIVISION,
    Op.ADD: HOLDS_SUM,
}
_SHIFTS: Final = frozenset({Op.SHL, Op.SHR})
_DIVISIONS: Final = frozenset({Op.DIV, Op.MOD})

_folded: Final[dict[Expr, Expr]] = node_cache()
_NO_VARIABLES: Final[frozenset[Var]] = frozenset()


class Expr:
    __slots__ = ("__weakref__", "_key", "_variables", "children", "holds", "text", "type")
    __match_args__: ClassVar[tuple[str, ...]] = ()

    type: Type
    children: tuple[Expr, ...]  # in the order that oneDNN visits them
    holds: int
    text: str | None  # the printer's cache
    _key: Expr | None
    _variables: frozenset[Var] | None

    @classmethod
    def _create(
        cls, fields: tuple[object, ...] | None, type_: Type, children: tuple[Expr, ...], holds: int = 0
    ) -> Any:
        self = object.__new__(cls)
        self.type = type_
        self.children = children
        for child in children:
            holds |= child.holds
        self.holds = holds
        self.text = self._key = self._variables = None
        if fields is not None:
            INTERNED[fields] = self
        return self

    def _fields(self) -> tuple[object, ...]:
        return (type(self), *[getattr(self, name) for name in self.__match_args__])

    def with_children(self, children: Sequence[Expr]) -> Expr:
        """The same operation on other operands, unfolded."""
        return self

    def map_children(self, change: Callable[[Expr], Expr]) -> Expr:
        """This node on changed operands, unfolded; itself if none changed."""
        children = tuple([change(child) for child in self.children])
        return self if children == self.children else self.with_children(children)

    @property
    def variables(self) -> frozenset[Var]:
        """Every variable and buffer named in this expression."""
        if (found := self._variables) is None:
            found = _NO_VARIABLES
            for child in self.children:
                if not (more := child.variables) <= found:
                    found = found | more if found else more
            self._variables = found
        return found

    @property
    def key(self) -> Expr:
        """One stand-in for all that oneDNN calls equal, which ignores commutative order. Never print it."""
        if (key := self._key) is None:
            if type(self) is Binary:
                a, b = self.a.key, self.b.key
                key = (
                    Binary(self.op, b, a)
                    if self.op in COMMUTATIVE and _after(a, b)
                    else Binary(self.op, a, b)
                )
            else:
                key = self.with_children([child.key for child in self.children])
            self._key = key._key = key
        return key

    def __bool__(self) -> bool:
        raise TypeError(f"{self} has no truth value until the kernel runs")

    __iter__ = None  # or __getitem__ would make every buffer an endless sequence

    def __getitem__(self, index: Operand) -> Expr:
        """A lane of a shuffle, or a buffer moved on by so many bytes."""
        return Ptr(self, as_expr(index))

    def __neg__(self) -> Expr:
        return fold(Neg(self))

    def __add__(self, other: Operand) -> Expr:
        return self[other] if self.type is POINTER else binary(Op.ADD, self, other)

    def __sub__(self, other: Operand) -> Expr:
        return self[-other] if self.type is POINTER else binary(Op.SUB, self, other)

    def __mul__(self, other: Operand) -> Expr:
        return binary(Op.MUL, self, other)

    def __floordiv__(self, other: Operand) -> Expr:
        return binary(Op.DIV, self, other)

    def __mod__(self, other: Operand) -> Expr:
        return binary(Op.MOD, self, other)

    def __radd__(self, other: float) -> Expr:
        return binary(Op.ADD, other, self)

    def __rsub__(self, other: float) -> Expr:
        return binary(Op.SUB, other, self)

    def __rmul__(self, other: float) -> Expr:
        return binary(Op.MUL, other, self)

    def __rfloordiv__(self, other: float) -> Expr:
        return binary(Op.DIV, other, self)

    def __rmod__(self, other: int) -> Expr:
        return binary(Op.MOD, other, self)

    def __lshift__(self, other: Operand) -> Expr:
        return binary(Op.SHL, self, other)

    def __rshift__(self, other: Operand) -> Expr:
        return binary(Op.SHR, self, other)

    def __and__(self, other: Operand) -> Expr:
        return binary(Op.AND, self, other)

    def __or__(self, other: Operand) -> Expr:
        return binary(Op.OR, self, other)

    def __xor__(self, other: Operand) -> Expr:
        return binary(Op.XOR, self, other)

    # Python turns `3 < x` into `x > 3`; `binary(Op.LT, 3, x)` keeps the order.
    def __lt__(self, other: Operand) -> Expr:
        return binary(Op.LT, self, other)

    def __le__(self, other: Operand) -> Expr:
        return binary(Op.LE, self, other)

    def __gt__(self, other: Operand) -> Expr:
        return binary(Op.GT, self, other)

    def __ge__(self, other: Operand) -> Expr:
        return binary(Op.GE, self, other)


Operand: TypeAlias = Expr | int | float


class Const(Expr):
    __slots__ = ("value",)
    __match_args__ = ("value",)
    value: Any


class Int(Const):
    """An s32 if it fits, else an s64."""

    __slots__ = ()
    value: int

    def __new__(cls, value: int) -> Int:
        if (self := INTERNED.get(fields := (cls, value))) is None:
            self = cls._create(fields, S32 if -(2**31) <= value < 2**31 else S64, ())
            self.value = int(value)
        return self


class Bool(Const):
    __slots__ = ()
    value: bool

    def __new__(cls, value: bool) -> Bool:
        if (self := INTERNED.get(fields := (cls, value))) is None:
            self = cls._create(fields, BOOL, ())
            self.value = bool(value)
        return self

    def __bool__(self) -> bool:
        return self.value


class Float(Const):
    __slots__ = ()
    value: float

    def __new__(cls, value: float, type_: Type = F32) -> Float:
        value = round_to_f32(value) if type_ is F32 else float(value)
        if (self := INTERNED.get(fields := (cls, value.hex(), type_))) is None:  # 0.0 is not -0.0
            self = cls._create(fields, type_, ())
            self.value = value
        return self

    def _fields(self) -> tuple[object, ...]:
        return Float, self.value.hex(), self.type


class Var(Expr):
    """A variable or buffer. Each has its own identity, whatever its name."""

    __slots__ = ("name",)
    __match_args__ = ("name",)
    name: str

    def __new__(cls, name: str, type_: Type = S32) -> Var:
        self = cls._create(None, type_, ())
        self.name = name
        self._variables = frozenset((self,))
        return self


class Neg(Expr):
    """Minus; on a bool, logical not."""

    __slots__ = ("a",)
    __match_args__ = ("a",)
    a: Expr

    def __new__(cls, a: Expr) -> Neg:
        if (self := INTERNED.get(fields := (cls, a))) is None:
            promoted = a.type.is_int and a.type.size < 4
            type_ = S32.x(a.type.lanes) if promoted else a.type
            self = cls._create(fields, type_, (a,), HOLDS_FOLDABLE if is_const(a) else 0)
            self.a = a
        return self

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return Neg(children[0])


class Binary(Expr):
    __slots__ = ("a", "b", "op")
    __match_args__ = ("op", "a", "b")
    op: Op
    a: Expr
    b: Expr

    def __new__(cls, op: Op, a: Expr, b: Expr) -> Binary:
        if (self := INTERNED.get(fields := (cls, op, a, b))) is None:
            self = INTERNED[fields] = object.__new__(cls)  # `_create`, inlined for the commonest node
            self.op, self.a, self.b, self.children = op, a, b, (a, b)
            self.text = self._key = self._variables = None
            holds = a.holds | b.holds | _HOLDS_OF_OP[op]
            if a.type is S32 and b.type is S32:
                self.type = BOOL if op in COMPARISONS else S32
            else:
                self.type = _binary_type(op, a, b)
                if self.type is BOOL and op in BITWISE:
                    holds |= HOLDS_LOGIC
            if type(a) in _MAY_BE_CONST and type(b) in _MAY_BE_CONST and is_const(a) and is_const(b):
                holds |= HOLDS_FOLDABLE
            self.holds = holds
        return self

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return Binary(self.op, children[0], children[1])

    def map_children(self, change: Callable[[Expr], Expr]) -> Expr:
        a, b = change(self.a), change(self.b)
        return self if a is self.a and b is self.b else Binary(self.op, a, b)


class Ternary(Expr):
    """`add3`, `mad` (a + b * c), and `idiv` or `imod`, whose `c` is a magic multiplier."""

    __slots__ = ("a", "b", "c", "op")
    __match_args__ = ("op", "a", "b", "c")
    op: Op
    a: Expr
    b: Expr
    c: Expr

    def __new__(cls, op: Op, a: Expr, b: Expr, c: Expr) -> Ternary:
        if (self := INTERNED.get(fields := (cls, op, a, b, c))) is None:
            if op in (Op.IDIV, Op.IMOD):
                type_ = S32 if a.type.is_signed else U32
            else:
                type_ = common_type(a.type, common_type(b.type, c.type))
            self = cls._create(fields, type_, (a, b, c), HOLDS_TERNARY)
            self.op, self.a, self.b, self.c = op, a, b, c
        return self

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return Ternary(self.op, *children)


class Select(Expr):
    """`cond ? a : b`, which oneDNN calls iif."""

    __slots__ = ("a", "b", "cond")
    __match_args__ = ("cond", "a", "b")
    cond: Expr
    a: Expr
    b: Expr

    def __new__(cls, cond: Expr, a: Expr, b: Expr) -> Select:
        if (self := INTERNED.get(fields := (cls, cond, a, b))) is None:
            holds = HOLDS_FOLDABLE if isinstance(cond, Const) else 0
            self = cls._create(fields, common_type(a.type, b.type), (cond, a, b), holds)
            self.cond, self.a, self.b = cond, a, b
        return self

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return Select(*children)


class Cast(Expr):
    __slots__ = ("a", "saturate")
    __match_args__ = ("type", "a", "saturate")
    a: Expr
    saturate: bool

    def __new__(cls, type_: Type, a: Expr, saturate: bool = False) -> Cast:
        if (self := INTERNED.get(fields := (cls, type_, a, saturate))) is None:
            self = cls._create(fields, type_, (a,), HOLDS_FOLDABLE if isinstance(a, Const) else 0)
            self.a, self.saturate = a, saturate
        return self

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return self if children[0] is self.a else retype(children[0], self.type, self.saturate)

    @property
    def packs_mask(self) -> bool:
        """Whether this turns the lanes of a bool vector into bits, or back."""
        return self.type.lanes != self.a.type.lanes


class Load(Expr):
    """A read of registers. `offset` and `stride` are bytes; the stride is None when lanes are adjacent."""

    __slots__ = ("buf", "offset", "stride")
    __match_args__ = ("type", "buf", "offset", "stride")
    buf: Var
    offset: int
    stride: int | None

    def __new__(cls, type_: Type, buf: Expr, offset: int = 0, stride: int | None = None) -> Load:
        if isinstance(buf, Ptr):
            offset, buf = offset + as_int(buf.offset), buf.base
        if stride == type_.base.size:
            stride = None
        if (self := INTERNED.get(fields := (cls, type_, buf, offset, stride))) is None:
            self = cls._create(fields, type_, (buf,), HOLDS_LOAD)
            self.buf, self.offset, self.stride = buf, offset, stride
        return self

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return Load(self.type, children[0], self.offset, self.stride)


class Ptr(Expr):
    """`base[offset]`: an address so many bytes into a buffer."""

    __slots__ = ("base", "offset")
    __match_args__ = ("base", "offset")
    base: Var
    offset: Expr

    def __new__(cls, base: Expr, offset: Expr) -> Ptr:
        if isinstance(base, Ptr):
            offset, base = base.offset + offset, base.base
        if (self := INTERNED.get(fields := (cls, base, offset))) is None:
            self = cls._create(fields, POINTER, (base, offset))
            self.base, self.offset = base, offset
        return self

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return Ptr(children[0], children[1])


class Shuffle(Expr):
    """A vector whose lane i is the scalar `children[indices[i]]`."""

    __slots__ = ("indices",)
    __match_args__ = ("children", "indices")
    indices: tuple[int, ...]

    def __new__(cls, children: tuple[Expr, ...], indices: tuple[int, ...]) -> Shuffle:
        if (self := INTERNED.get(fields := (cls, children, indices))) is None:
            lane = common_type(children[0].type, children[0].type)
            for child in children:
                if child.type is not lane:
                    lane = common_type(lane, child.type)
            self = cls._create(fields, lane.x(len(indices)), children)
            self.indices = indices
        return self

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return Shuffle(tuple(children), self.indices)

    def __getitem__(self, index: Operand) -> Expr:
        return self.children[self.indices[as_int(index)]]

    @property
    def lanes(self) -> list[Expr]:
        return [self.children[i] for i in self.indices]

    @property
    def is_broadcast(self) -> bool:
        return len(self.children) == 1

    def slice(self, begin: int, end: int) -> Expr:
        if end - begin == 1:
            return self[begin]
        renumbered: dict[int, int] = {}
        indices = tuple([renumbered.setdefault(i, len(renumbered)) for i in self.indices[begin:end]])
        return Shuffle(tuple([self.children[i] for i in renumbered]), indices)


_MAY_BE_CONST: Final = frozenset({Int, Bool, Float, Shuffle})


def _after(a: Expr, b: Expr) -> bool:
    """Any total order would do. With constants last, most nodes are their own key."""
    a_const, b_const = isinstance(a, Const), isinstance(b, Const)
    return a_const if a_const != b_const else id(a) > id(b)


def round_to_f32(value: float) -> float:
    return float(struct.unpack("f", struct.pack("f", value))[0])


def _binary_type(op: Op, a: Expr, b: Expr) -> Type:
    left, right = a.type, b.type
    lanes = left.lanes if left.lanes > right.lanes else right.lanes
    if op in COMPARISONS:
        return BOOL.x(lanes)
    if op in _SHIFTS:
        return left.x(lanes)
    if op in BITWISE:
        if isinstance(a, Const):
            return right
        return left if isinstance(b, Const) or left.size >= right.size else right
    if op in _DIVISIONS and left.is_int and right.is_int:
        return (S32 if left.is_signed else U32).x(lanes)
    return common_type(left, right)


ZERO: Final = Int(0)
ONE: Final = Int(1)
TRUE: Final = Bool(True)
FALSE: Final = Bool(False)


def as_expr(value: Operand) -> Expr:
    if type(value) is int:
        return Int(value)
    if isinstance(value, Expr):
        return value
    if isinstance(value, bool):
        return Bool(value)
    return Float(value) if isinstance(value, float) else Int(value)


def as_int(value: Operand) -> int:
    """The value of an expression that must be constant."""
    if isinstance(value, Const):
        return int(value.value)
    if isinstance(value, Expr):
        raise ValueError(f"{value} is not a constant")
    return int(value)


def buffer(name: str) -> Var:
    return Var(name, POINTER)


def base_of(address: Expr) -> Var:
    """The buffer that `buf` or `buf[offset]` points into."""
    base = address.base if isinstance(address, Ptr) else address
    if not isinstance(base, Var):
        raise ValueError(f"{address} is not an address")
    return base


def offset_of(address: Expr) -> int:
    return as_int(address.offset) if isinstance(address, Ptr) else 0


def binary(op: Op, a: Operand, b: Operand) -> Expr:
    left = a if isinstance(a, Expr) else as_expr(a)
    right = b if isinstance(b, Expr) else as_expr(b)
    if type(left) not in _MAY_BE_CONST:
        return Binary(op, left, right)
    if isinstance(left, Const):
        if isinstance(right, Const):
            return _fold_scalars(op, left, right)
    elif isinstance(left, Shuffle) and isinstance(right, Shuffle) and is_const(left) and is_const(right):
        return vector([binary(op, x, y) for x, y in zip(left.lanes, right.lanes, strict=True)])
    return Binary(op, left, right)


def eq(a: Operand, b: Operand) -> Expr:
    return binary(Op.EQ, a, b)


def ne(a: Operand, b: Operand) -> Expr:
    return binary(Op.NE, a, b)


def retype(a: Expr, type_: Type, saturate: bool = False) -> Expr:
    """A cast that leaves constants alone, and is omitted if it does nothing or undoes the one in `a`."""
    if a.type is type_:
        return a
    if not saturate and isinstance(a, Cast) and not a.saturate and a.a.type is type_:
        return a.a
    return Cast(type_, a, saturate)


def cast(a: Operand, type_: Type, saturate: bool = False) -> Expr:
    """`retype`, with constants folded throughout."""
    return fold_all(retype(as_expr(a), type_, saturate))


def vector(lanes: Iterable[Operand]) -> Expr:
    """A shuffle of these scalars in which equal lanes share one child."""
    slots: dict[Expr, int] = {}
    children: list[Expr] = []
    indices = []
    for lane in map(as_expr, lanes):
        indices.append(slot := slots.setdefault(lane.key, len(slots)))
        if slot == len(children):
            children.append(lane)
    return children[0] if len(indices) == 1 else Shuffle(tuple(children), tuple(indices))


def broadcast(scalar: Operand, lanes: int) -> Expr:
    return as_expr(scalar) if lanes == 1 else Shuffle((as_expr(scalar),), (0,) * lanes)


def is_const(expr: Expr) -> bool:
    """Whether `expr` is a constant or a shuffle of constants."""
    if isinstance(expr, Shuffle):
        return isinstance(expr.children[0], Const) and all(isinstance(x, Const) for x in expr.children)
    return isinstance(expr, Const)


def all_lanes_are(expr: Expr, value: Const) -> bool:
    if isinstance(expr, Shuffle):
        return all(expr.children[i] is value for i in expr.indices)
    return expr is value


def conjuncts(expr: Expr) -> list[Expr]:
    if isinstance(expr, Binary) and expr.op is Op.AND:
        return conjuncts(expr.a) + conjuncts(expr.b)
    return [expr]


def _fold_scalars(op: Op, a: Const, b: Const) -> Expr:
    value = SCALAR_OPS[op](a.value, b.value)
    if type(value) is int:  # oneDNN folds in s64, then takes the smallest type
        return Int(value if -(2**63) <= value < 2**63 else S64.wrap(value))
    return Float(value, common_type(a.type, b.type)) if isinstance(value, float) else Bool(value)


def fold(expr: Expr) -> Expr:
    """Evaluate this one node if its operands are constant."""
    match expr:
        case Binary(op, a, b) if isinstance(a, (Const, Shuffle)):
            return binary(op, a, b)
        case Neg(Bool(value)):
            return Bool(not value)
        case Neg(Const(value)):
            return Float(-value, expr.type) if isinstance(value, float) else Int(-value)
        case Neg(Shuffle() as a) if is_const(a):
            return vector([-lane for lane in a.lanes])
        case Select(Const(value), a, b):
            return a if value else b
        case Cast(type_, Const(value), False) if type_.lanes == 1:
            if type_ is BOOL:
                return Bool(bool(value))
            if type_.is_int:
                return Int(S64.wrap(type_.wrap(int(value))))
            if type_ in (F32, F64):
                return Float(value, type_)
    return expr


def fold_all(expr: Expr) -> Expr:
    """`fold`, from the leaves up."""
    if not expr.holds & HOLDS_FOLDABLE:
        return expr
    if (folded := _folded.get(expr)) is None:
        folded = _folded[expr] = fold(expr.with_children([fold_all(child) for child in expr.children]))
    return folded
