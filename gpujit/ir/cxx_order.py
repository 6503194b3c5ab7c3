"""Orders that libstdc++ leaves in oneDNN's output: that of a hash table, and ties in `std::sort`.

In oneDNN: `compute_hash` (gemm/jit/dsl/ir/core.hpp).
"""

from __future__ import annotations

import struct
from collections.abc import Iterable
from functools import reduce
from typing import Final, TypeVar

from gpujit.ir.expr import Binary, Cast, Const, Expr, Float, Load, Neg, Shuffle, Ternary, Var
from gpujit.ir.interning import node_cache
from gpujit.ir.ops import COMMUTATIVE, Op
from gpujit.ir.types import Type

T = TypeVar("T")

_WORD: Final = (1 << 64) - 1
# libstdc++'s: the constants of its string hash, and the sizes through which a table grows.
_MURMUR_FACTOR, _MURMUR_SEED = 0xC6A4A7935BD1E995, 0xC70F6907
_BUCKET_COUNTS: Final = (13, 29, 59, 127, 257, 541, 1109, 2357, 5087, 10273, 20753, 42043, 85229)

# A hash takes in the values of oneDNN's enums of operators and of types, so these keep their order.
_NEG_NUMBER: Final = 1
_OPS: Final = (
    Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.MOD, Op.SHL, Op.SHR, Op.MIN, Op.MAX,
    Op.LT, Op.LE, Op.GT, Op.GE, Op.NE, Op.EQ, Op.AND, Op.OR, Op.XOR,
    Op.PRELU, Op.ADD3, Op.MAD, Op.DIV_UP, Op.IDIV, Op.IMOD,
)  # fmt: skip
_OP_NUMBER: Final = {op: number for number, op in enumerate(_OPS, 2)}
_KINDS: Final = "bool u4 s4 u8 s8 u16 s16 u32 s32 u64 s64 f4_e3m0 f4_e2m1 bf8 hf8 bf16 f16 tf32 f32 f64"
_KIND_NUMBER: Final = {kind: number for number, kind in enumerate(_KINDS.split(), 1)}
_INSERTION_SORT_LENGTH: Final = 16  # libstdc++ partitions only longer ranges

_hashes: Final[dict[Expr, int]] = node_cache()


def _hash_bytes(data: bytes) -> int:
    """MurmurHash64A."""

    def mix(word: int) -> int:
        word = word * _MURMUR_FACTOR & _WORD
        return word ^ word >> 47

    state = _MURMUR_SEED ^ len(data) * _MURMUR_FACTOR & _WORD
    for start in range(0, len(data), 8):
        word = int.from_bytes(chunk := data[start : start + 8], "little")
        state = (state ^ (mix(word) * _MURMUR_FACTOR if len(chunk) == 8 else word)) * _MURMUR_FACTOR & _WORD
    return mix(state ^ state >> 47)


def _combine(seed: int, value: int) -> int:
    return (seed ^ value + 0x9E3779B9 + (seed << 6) + (seed >> 2)) & _WORD


def _of_fields(*fields: int) -> int:
    return reduce(lambda rest, first: _combine(first & _WORD, rest & _WORD), reversed(fields))


def _of_list(items: Iterable[int]) -> int:
    return reduce(_combine, items, 0)


def _type_hash(type_: Type) -> int:
    return _of_fields(_KIND_NUMBER[type_.kind], type_.lanes, False)


def expr_hash(expr: Expr) -> int:
    """The hash that oneDNN gives `expr`."""
    if (known := _hashes.get(expr)) is None:
        known = _hashes[expr] = _node_hash(expr, [expr_hash(child) for child in expr.children]) & _WORD or 1
    return known


def _node_hash(expr: Expr, operands: list[int]) -> int:
    match expr:
        case Var(name):
            return _hash_bytes(name.encode())
        case Float(value):
            return _hash_bytes(struct.pack("<d", value)) if value else 0
        case Const(value):
            return int(value)
        case Binary(op) if op in COMMUTATIVE:
            return _of_fields(_OP_NUMBER[op], operands[0] ^ operands[1])
        case Binary(op) | Ternary(op):
            return _of_fields(_OP_NUMBER[op], *operands)
        case Neg():
            return _of_fields(_NEG_NUMBER, *operands)
        case Cast(type_, _, saturate):
            return _of_fields(_type_hash(type_), *operands, saturate)
        case Load(type_, _, offset, stride):
            return _of_fields(_type_hash(type_), *operands, offset or 1, -1 if stride is None else stride)
        case Shuffle(_, indices):
            return _of_fields(_of_list(operands), _of_list(indices))
    if (nary_op := getattr(expr, "op", None)) is not None:
        return _of_fields(_OP_NUMBER[nary_op], _of_list(operands))
    return _of_fields(*operands)


def unordered_order(exprs: Iterable[Expr]) -> list[Expr]:
    """The order in which a hash table lists these distinct keys, inserted in the order given."""
    keys = list(exprs)
    if len(keys) <= 2:
        return keys[::-1]
    listed: list[Expr] = []
    for count in _BUCKET_COUNTS:  # a full table grows by inserting its keys again, in listed order
        buckets: dict[int, list[Expr]] = {}
        for key in listed + keys[len(listed) : count]:
            buckets.setdefault(expr_hash(key) % count, []).append(key)
        listed = [key for bucket in buckets.values() for key in bucket][::-1]
        if len(listed) == len(keys):
            return listed
    raise ValueError(f"{len(keys)} keys are more than a table of ours holds")


def std_sort(items: list[T], ranks: dict[T, float]) -> list[T]:
    """`items` by rank, with ties as `std::sort` leaves them: quicksort, then a stable sort.

    Its fallback to heapsort, which takes adversarial input, is left out.
    """
    items = list(items)
    rank = [ranks[item] for item in items]
    pending = [(0, len(items))]
    while pending:
        begin, end = pending.pop()
        if end - begin > _INSERTION_SORT_LENGTH:
            cut = _partition(items, rank, begin, end)
            pending += (begin, cut), (cut, end)
    return sorted(items, key=ranks.__getitem__)


def _median_of_three(rank: list[float], a: int, b: int, c: int) -> int:
    """The index of the middle rank, with ties broken as libstdc++ breaks them."""
    low, high = (a, b) if rank[a] < rank[b] else (b, a)
    if rank[high] < rank[c]:
        return high
    return c if rank[low] < rank[c] else low


def _partition(items: list[T], rank: list[float], begin: int, end: int) -> int:
    median = _median_of_three(rank, begin + 1, (begin + end) // 2, end - 1)
    pivot = rank[median]
    items[begin], items[median] = items[median], items[begin]
    rank[begin], rank[median] = pivot, rank[begin]
    left, right = begin + 1, end - 1
    while True:
        while rank[left] < pivot:
            left += 1
        while pivot < rank[right]:
            right -= 1
        if left >= right:
            return left
        items[left], items[right] = items[right], items[left]
        rank[left], rank[right] = rank[right], rank[left]
        left += 1
        right -= 1
