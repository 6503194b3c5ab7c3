"""Value types: a scalar kind and a number of lanes.

In oneDNN: `type_t` (gemm/jit/include/gemmstone/dsl/type.hpp).
"""

from __future__ import annotations

import re
from functools import cache
from typing import ClassVar, Final

_SIGNED: Final = {"s4": 4, "s8": 8, "s16": 16, "s32": 32, "s64": 64}
_UNSIGNED: Final = {"u4": 4, "u8": 8, "u16": 16, "u32": 32, "u64": 64}
_FLOAT: Final = {"f4_e2m1": 4, "f4_e3m0": 4, "bf8": 8, "hf8": 8, "bf16": 16, "f16": 16}
_FLOAT.update(tf32=32, f32=32, f64=64)
_UNTYPED: Final = {"byte": 8, "dword": 32, "qword": 64, "oword": 128, "hword": 256}
_BITS: Final = {**_SIGNED, **_UNSIGNED, **_FLOAT, **_UNTYPED, "bool": 1, "byte.ptr": 64}
_ALIASES: Final = {"f8_e5m2": "bf8", "f8_e4m3": "hf8"}


class Type:
    """Interned, so `is` compares. `size` counts bytes over all lanes and `bits` one lane."""

    __slots__ = ("base", "bits", "is_bool", "is_float", "is_int", "is_signed", "kind", "lanes", "size")
    _all: ClassVar[dict[tuple[str, int], Type]] = {}

    kind: str
    lanes: int
    bits: int
    size: int
    base: Type
    is_int: bool
    is_signed: bool
    is_float: bool
    is_bool: bool

    def __new__(cls, kind: str, lanes: int = 1) -> Type:
        if (known := cls._all.get((kind, lanes))) is not None:
            return known
        self = object.__new__(cls)
        self.kind, self.lanes, self.bits = kind, lanes, _BITS[kind]
        self.size = -(-self.bits * lanes // 8)
        self.base = self if lanes == 1 else Type(kind)
        self.is_signed = kind in _SIGNED
        self.is_int = self.is_signed or kind in _UNSIGNED
        self.is_float = kind in _FLOAT
        self.is_bool = kind == "bool"
        cls._all[kind, lanes] = self
        return self

    def __reduce__(self) -> tuple[type, tuple[str, int]]:
        return Type, (self.kind, self.lanes)

    def __repr__(self) -> str:
        return self.kind if self.lanes == 1 else f"{self.kind}x{self.lanes}"

    def x(self, lanes: int) -> Type:
        """This kind with `lanes` lanes."""
        return self if lanes == self.lanes else Type(self.kind, lanes)

    @property
    def min(self) -> int:
        return -(1 << self.bits - 1) if self.is_signed else 0

    @property
    def max(self) -> int:
        return self.min + (1 << self.bits) - 1

    def wrap(self, value: int) -> int:
        return (value - self.min) % (1 << self.bits) + self.min


def find_type(text: str) -> Type | None:
    """The type that the IR (`hf8x16`) or benchdnn (`f8_e4m3`) spells as `text`, if there is one."""
    match = re.fullmatch(r"(.+?)(?:x([1-9]\d{0,3}))?", text)
    if match is None or (kind := _ALIASES.get(match[1], match[1])) not in _BITS:
        return None
    return Type(kind, int(match[2] or 1))


def parse_type(text: str) -> Type:
    if (found := find_type(text)) is None:
        raise ValueError(f"unknown type '{text}'")
    return found


BOOL: Final = Type("bool")
S8: Final = Type("s8")
U8: Final = Type("u8")
S16: Final = Type("s16")
U16: Final = Type("u16")
S32: Final = Type("s32")
U32: Final = Type("u32")
S64: Final = Type("s64")
U64: Final = Type("u64")
F4_E2M1: Final = Type("f4_e2m1")
F4_E3M0: Final = Type("f4_e3m0")
BF8: Final = Type("bf8")
HF8: Final = Type("hf8")
BF16: Final = Type("bf16")
F16: Final = Type("f16")
TF32: Final = Type("tf32")
F32: Final = Type("f32")
F64: Final = Type("f64")
BYTE: Final = Type("byte")
DWORD: Final = Type("dword")
QWORD: Final = Type("qword")
OWORD: Final = Type("oword")
HWORD: Final = Type("hword")
POINTER: Final = Type("byte.ptr")


@cache
def common_type(a: Type, b: Type) -> Type:
    """C's usual arithmetic conversions, with as many lanes as the wider operand."""
    if a.is_float and b.is_float:
        kind = a if a.size > b.size else b
    elif a.is_float or b.is_float:
        kind = a if a.is_float else b
    elif a.is_bool and b.is_bool:
        kind = a
    else:
        # oneDNN promotes by the size of the whole vector, so s16x16 + s16x16 stays s16x16.
        left, right = (t if t.size >= 4 else S32 for t in (a, b))
        kind = max(left, right, key=lambda t: (t.bits, not t.is_signed))
    return kind.x(max(a.lanes, b.lanes))
