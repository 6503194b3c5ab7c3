"""Plants one fault in a kernel, after the patterns of faults that oneDNN's generator has had.

A mutator lists every change of its kind that a kernel allows, and `mutate` picks one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from random import Random
from typing import Final, NamedTuple, TypeAlias

from gpujit.ir.expr import (
    ZERO,
    Binary,
    Cast,
    Expr,
    Int,
    Load,
    Shuffle,
    Ternary,
    base_of,
    broadcast,
    offset_of,
)
from gpujit.ir.funcs import MASK, PATTERN, Builtin, Dpas, Eltwise, Mad, Reorder, Send, SendOp
from gpujit.ir.ops import Op
from gpujit.ir.stmt import EMPTY, Alloc, Call, For, If, Let, Memory, Stmt, Store, seq
from gpujit.ir.traverse import bottom_up, rewrite_leaves, subexpressions, substitute, walk
from gpujit.ir.types import BF16, F16, F32, S8, S16, S32, S64, U8, U16, U32, U64, Type
from gpujit.kernel import Kernel

Change: TypeAlias = Callable[[], "Mutant"]
Mutator: TypeAlias = Callable[[Kernel], list[Change]]


class Mutant(NamedTuple):
    kernel: Kernel
    where: str


MUTATORS: Final[dict[str, dict[str, Mutator]]] = {}  # by kind of fault, then by name

_OTHER_SIGN: Final = {S8: U8, U8: S8, S16: U16, U16: S16, S32: U32, U32: S32}
_OTHER_FORMAT: Final = {F16: BF16, BF16: F16, F32: S32, S32: F32}
_NARROWER: Final = {S32: S16, S16: S8}


def mutate(kernel: Kernel, mutator: Mutator, random: Random) -> Mutant | None:
    changes = mutator(kernel)
    return random.choice(changes)() if changes else None


def _of_kernel(kind: str) -> Callable[[Mutator], Mutator]:
    def register(mutator: Mutator) -> Mutator:
        MUTATORS.setdefault(kind, {})[mutator.__name__] = mutator
        return mutator

    return register


def _of_stmt(kind: str) -> Callable[[Callable[[Stmt], Iterator[Stmt]]], None]:
    """For a rule that yields what one statement may become."""

    def register(rule: Callable[[Stmt], Iterator[Stmt]]) -> None:
        def changes(kernel: Kernel) -> list[Change]:
            return [_replacing(kernel, old, new) for old in walk(kernel.body) for new in rule(old)]

        MUTATORS.setdefault(kind, {})[rule.__name__] = changes

    return register


def _replacing(kernel: Kernel, old: Stmt, new: Stmt) -> Change:
    def visit(stmt: Stmt) -> Stmt:
        return new if stmt is old else stmt.map_children(visit)

    return lambda: Mutant(replace(kernel, body=visit(kernel.body)), str(old).partition("\n")[0][:100])


def _within(stmt: Stmt, rule: Callable[[Expr], Expr | None]) -> Iterator[Stmt]:
    """`stmt`, with one node of its own expressions rewritten."""
    for old in dict.fromkeys(node for expr in stmt.exprs for node in subexpressions(expr)):
        if (new := rule(old)) is not None:
            yield stmt.map_exprs(bottom_up(lambda node: new if node is old else node))  # noqa: B023


def _send(stmt: Stmt, *ops: SendOp) -> Send | None:
    return (
        stmt.func if isinstance(stmt, Call) and isinstance(stmt.func, Send) and stmt.func.op in ops else None
    )


def _unmasked(stmt: Stmt, *ops: SendOp) -> Iterator[Stmt]:
    if (
        isinstance(stmt, Call)
        and _send(stmt, *ops)
        and (mask := stmt.args[MASK]) is not None
        and mask.variables
    ):
        yield stmt.with_arg(MASK, None)


def _moved_bound(node: Expr) -> Expr | None:
    if isinstance(node, Binary) and node.op in (Op.LT, Op.GE) and node.b.type.is_int:
        return Binary(node.op, node.a, node.b + broadcast(1, node.b.type.lanes))
    return None


def _names_zero_points(stmt: Stmt) -> bool:
    return any(var.name.startswith("zp_") for expr in stmt.exprs for var in expr.variables)


@_of_stmt("mask or guard")
def unmask_load(stmt: Stmt) -> Iterator[Stmt]:
    return _unmasked(stmt, SendOp.LOAD)


@_of_stmt("mask or guard")
def drop_condition(stmt: Stmt) -> Iterator[Stmt]:
    return _within(
        stmt, lambda e: e.a if isinstance(e, Binary) and e.op is Op.AND and e.a.type is e.type else None
    )


@_of_stmt("mask or guard")
def move_bound(stmt: Stmt) -> Iterator[Stmt]:
    return _within(stmt, _moved_bound)


@_of_stmt("mask or guard")
def drop_guard(stmt: Stmt) -> Iterator[Stmt]:
    if isinstance(stmt, If):
        yield stmt.body


@_of_stmt("zero points")
def shift_compensation_mask(stmt: Stmt) -> Iterator[Stmt]:
    if isinstance(stmt, Store) and stmt.buf.name.startswith("zp_mask"):
        yield from _within(stmt, _moved_bound)


@_of_stmt("zero points")
def stride_for_broadcast(stmt: Stmt) -> Iterator[Stmt]:
    if isinstance(stmt, Call) and isinstance(mad := stmt.func, Mad) and _names_zero_points(stmt):
        for stride in ("src1_stride", "src2_stride"):
            if getattr(mad, stride) == 0:
                yield Call(replace(mad, **{stride: 1}), stmt.args)


@_of_stmt("zero points")
def unsigned_for_signed(stmt: Stmt) -> Iterator[Stmt]:
    if isinstance(stmt, Call) and isinstance(dp4a := stmt.func, Dpas) and _names_zero_points(stmt):  # noqa: SIM102
        if dp4a.src1_type is S32:
            yield Call(replace(dp4a, src1_type=U32), stmt.args)


@_of_stmt("zero points")
def drop_fill_pattern(stmt: Stmt) -> Iterator[Stmt]:
    if isinstance(stmt, Call) and _send(stmt, SendOp.LOAD) and all(a is not None for a in stmt.args[MASK::3]):
        yield stmt.with_arg(PATTERN, None)


@_of_stmt("layout or index")
def swap_reorder_strides(stmt: Stmt) -> Iterator[Stmt]:
    if isinstance(stmt, Call) and isinstance(func := stmt.func, Reorder) and func.dst.is_dense:
        blocks = [block[:2] for block in func.dst.blocks]
        if len({dim for dim, size in blocks[:2] if size > 1}) == 2:
            swapped = func.dst.dense(func.dst.type, [blocks[1], blocks[0], *blocks[2:]])
            yield Call(Reorder(func.src, swapped.with_offset(func.dst.offset)), stmt.args)


@_of_stmt("layout or index")
def change_mad_stride(stmt: Stmt) -> Iterator[Stmt]:
    if isinstance(stmt, Call) and isinstance(mad := stmt.func, Mad) and mad.src2_stride:
        yield Call(replace(mad, src2_stride=0), stmt.args)


@_of_stmt("layout or index")
def fold_dimension(stmt: Stmt) -> Iterator[Stmt]:
    """An index loses one of its terms."""
    return _within(
        stmt, lambda e: e.a if isinstance(e, Ternary) and e.op is Op.MAD and e.a.type is e.type else None
    )


@_of_stmt("layout or index")
def halve_stride(stmt: Stmt) -> Iterator[Stmt]:
    def halve(e: Expr) -> Expr | None:
        if isinstance(e, Binary) and e.op is Op.MUL and isinstance(e.b, Int) and e.b.value > 1:
            return e.a * (e.b.value // 2)
        return None

    return _within(stmt, halve)


def _retyped_multiply(stmt: Stmt, other_type: Mapping[Type, Type]) -> Iterator[Stmt]:
    if isinstance(stmt, Call) and isinstance(func := stmt.func, (Dpas, Mad)):
        if func.src1_type in other_type:
            yield Call(replace(func, src1_type=other_type[func.src1_type]), stmt.args)
        if func.src2_type in other_type:
            yield Call(replace(func, src2_type=other_type[func.src2_type]), stmt.args)


def _retyped_conversion(stmt: Stmt, other_type: Mapping[Type, Type]) -> Iterator[Stmt]:
    """A reorder or a cast reads its registers as another type of the same size."""

    def retype(e: Expr) -> Expr | None:
        if isinstance(e, Cast) and isinstance(load := e.a, Load) and load.type.base in other_type:
            type_ = other_type[load.type.base].x(load.type.lanes)
            return Cast(e.type, Load(type_, load.buf, load.offset, load.stride), e.saturate)
        return None

    if isinstance(stmt, Call) and isinstance(func := stmt.func, Reorder) and func.src.type in other_type:
        yield Call(Reorder(func.src.retype(other_type[func.src.type]), func.dst), stmt.args)
    elif isinstance(stmt, Store) and not stmt.buf.name.startswith("h_"):  # a header holds an address
        yield from _within(stmt, retype)


@_of_stmt("operand's sign")
def multiply_with_other_sign(stmt: Stmt) -> Iterator[Stmt]:
    return _retyped_multiply(stmt, _OTHER_SIGN)


@_of_stmt("operand's sign")
def multiply_unsigned_as_signed(stmt: Stmt) -> Iterator[Stmt]:
    """The half that small values hide."""
    return _retyped_multiply(stmt, {U8: S8, U32: S32})


@_of_stmt("operand's sign")
def convert_with_other_sign(stmt: Stmt) -> Iterator[Stmt]:
    return _retyped_conversion(stmt, _OTHER_SIGN)


@_of_stmt("operand's sign")
def convert_unsigned_as_signed(stmt: Stmt) -> Iterator[Stmt]:
    return _retyped_conversion(stmt, {U8: S8})


@_of_stmt("operand's type")
def multiply_in_other_format(stmt: Stmt) -> Iterator[Stmt]:
    return _retyped_multiply(stmt, {F16: BF16, BF16: F16})


@_of_stmt("operand's type")
def convert_from_other_format(stmt: Stmt) -> Iterator[Stmt]:
    return _retyped_conversion(stmt, _OTHER_FORMAT)


@_of_stmt("operand's type")
def multiply_low_halves(stmt: Stmt) -> Iterator[Stmt]:
    if isinstance(stmt, Call) and isinstance(mad := stmt.func, Mad):
        if type_ := _NARROWER.get(mad.src1_type):
            yield Call(replace(mad, src1_type=type_, src1_stride=2 * mad.src1_stride), stmt.args)
        if type_ := _NARROWER.get(mad.src2_type):
            yield Call(replace(mad, src2_type=type_, src2_stride=2 * mad.src2_stride), stmt.args)


@_of_stmt("one multiply")
def drop_multiply(stmt: Stmt) -> Iterator[Stmt]:
    if isinstance(stmt, Call) and isinstance(stmt.func, (Dpas, Mad)):
        yield EMPTY


@_of_stmt("one multiply")
def multiply_first_registers(stmt: Stmt) -> Iterator[Stmt]:
    """An operand loses its offset."""
    if isinstance(stmt, Call) and isinstance(stmt.func, (Dpas, Mad)):
        for index in (2, 3):
            if offset_of(stmt.arg(index)):
                yield stmt.with_arg(index, base_of(stmt.arg(index)))


@_of_stmt("pass or rule")
def constant_for_counter(stmt: Stmt) -> Iterator[Stmt]:
    if isinstance(stmt, For) and any(
        stmt.var in e.variables for inner in walk(stmt.body) for e in inner.exprs
    ):
        yield stmt.with_body(substitute(stmt.body, {stmt.var: stmt.init}))


@_of_stmt("pass or rule")
def hoist_above_definition(stmt: Stmt) -> Iterator[Stmt]:
    if isinstance(stmt, Let) and stmt.value is not None and isinstance(inner := stmt.body, Let):  # noqa: SIM102
        if inner.value is not None and stmt.var in inner.value.variables:
            yield inner.with_body(stmt.with_body(inner.body))


@_of_stmt("pass or rule")
def inline_without_cast(stmt: Stmt) -> Iterator[Stmt]:
    if isinstance(stmt, Store) and isinstance(stmt.value, Cast) and not stmt.value.packs_mask:  # noqa: SIM102
        if stmt.value.a.type.bits != stmt.value.type.bits and not stmt.value.a.type.is_bool:
            yield replace(stmt, value=stmt.value.a)


@_of_stmt("pass or rule")
def lose_unrolling(stmt: Stmt) -> Iterator[Stmt]:
    """The loop steps as if its body were unrolled twice."""
    if isinstance(stmt, For):
        yield replace(stmt, step=stmt.step * 2)


@_of_stmt("out of bounds")
def unmask_store(stmt: Stmt) -> Iterator[Stmt]:
    return _unmasked(stmt, SendOp.STORE, SendOp.ATOMIC_FADD)


@_of_kernel("out of bounds")
def launch_spare_groups(kernel: Kernel) -> list[Change]:
    launch = kernel.launch

    def widened(axis: int) -> Change:
        x, y, z = (2 * count if i == axis else count for i, count in enumerate(launch.groups))
        order = [list(blocks) for blocks in launch.walk_order]
        if order and order[axis]:
            order[axis][-1] = order[axis][-1][0], order[axis][-1][1] * 2
        wider = replace(launch, groups=(x, y, z), walk_order=tuple(map(tuple, order)), grid_sizes={})
        return lambda: Mutant(replace(kernel, launch=wider), f"twice the groups along axis {axis}")

    return [widened(axis) for axis in range(3) if launch.groups[axis] > 1]


@_of_stmt("registers")
def shrink_buffer(stmt: Stmt) -> Iterator[Stmt]:
    if isinstance(stmt, Alloc) and stmt.memory is not Memory.GLOBAL and stmt.size >= 128:
        yield replace(stmt, size=stmt.size // 2)


@_of_stmt("registers")
def exceed_budget(stmt: Stmt) -> Iterator[Stmt]:
    if isinstance(stmt, Alloc) and stmt.memory is not Memory.GLOBAL:
        yield replace(stmt, size=stmt.size + (16 << 10 if stmt.memory is Memory.GRF else 128 << 10))


@_of_stmt("32-bit overflow")
def regroup_sum(stmt: Stmt) -> Iterator[Stmt]:
    """An offset gains a large constant in 32 bits, and loses it again in 64."""

    def regroup(e: Expr) -> Expr | None:
        if isinstance(e, Binary) and e.op is Op.ADD and e.a.type is U64 and e.b.type is S32 and e.b.variables:
            return e.a + Binary(Op.ADD, e.b, Int(S32.max)) - Cast(S64, Int(S32.max))
        return None

    return _within(stmt, regroup)


@_of_kernel("32-bit overflow")
def compute_in_32_bits(kernel: Kernel) -> list[Change]:
    """Undoes the overflow pass, which changes only kernels for tensors of gigabytes."""

    def narrow(e: Expr) -> Expr:
        return e.a if isinstance(e, Cast) and e.type.base in (S64, U64) and e.a.type.base is S32 else e

    def visit(stmt: Stmt) -> Stmt:
        return stmt.map_exprs(narrowing).map_children(visit)

    narrowing = bottom_up(narrow)
    body = visit(kernel.body)
    is_huge = any(argument.layout.size_bytes() > S32.max for argument in kernel.arguments.values())
    if not is_huge or body is kernel.body:
        return []
    return [lambda: Mutant(replace(kernel, body=body), "every widening of an s32")]


@_of_stmt("2D message")
def store_two_blocks(stmt: Stmt) -> Iterator[Stmt]:
    if isinstance(stmt, Call) and (send := _send(stmt, SendOp.STORE)) and (block := send.block_2d):
        yield Call(replace(send, block_2d=replace(block, count=2, width=block.width // 2)), stmt.args)


@_of_stmt("2D message")
def misalign_pitch(stmt: Stmt) -> Iterator[Stmt]:
    if (
        isinstance(stmt, Store)
        and stmt.buf.name.startswith("h")
        and (stmt.offset, stmt.value.type) == (16, S32)
    ):
        yield replace(stmt, value=stmt.value + 8)


def _zeroes_padding(store: Store) -> bool:
    is_constant = isinstance(store.value, Shuffle) and not store.value.variables
    return store.mask is not None and is_constant and not store.buf.name.startswith("zp_")


@_of_stmt("zero padding")
def skip_zeroing(stmt: Stmt) -> Iterator[Stmt]:
    if isinstance(stmt, Store) and _zeroes_padding(stmt):
        yield EMPTY


@_of_kernel("zero padding")
def never_restore_padding(kernel: Kernel) -> list[Change]:
    body = rewrite_leaves(kernel.body, Store, lambda store: EMPTY if _zeroes_padding(store) else store)
    has_post_op = any(isinstance(stmt, Call) and isinstance(stmt.func, Eltwise) for stmt in walk(body))
    has_post_op |= any(name.startswith("binary") for name in kernel.arguments)
    mutant = Mutant(replace(kernel, body=body), "every store of zeros")
    return [lambda: mutant] if has_post_op and body is not kernel.body else []


@_of_kernel("accumulator precision")
def accumulate_in_f16(kernel: Kernel) -> list[Change]:
    def rounded(call: Call) -> Stmt:
        func = call.func
        if not isinstance(func, (Dpas, Mad)) or func.dst_type is not F32:
            return call
        buffer, start = base_of(call.arg(0)), offset_of(call.arg(0))
        loads = [Load(F32.x(8), buffer, start + at) for at in range(0, func.dst_size, 32)]
        return seq([call, *[Store(buffer, x.offset, Cast(x.type, Cast(F16.x(8), x))) for x in loads]])

    inputs = [argument.layout.type for name, argument in kernel.arguments.items() if name in ("src", "wei")]
    if inputs != [F16, F16]:
        return []
    return [
        lambda: Mutant(replace(kernel, body=rewrite_leaves(kernel.body, Call, rounded)), "every multiply")
    ]


@_of_stmt("synchronisation")
def drop_barrier(stmt: Stmt) -> Iterator[Stmt]:
    if isinstance(stmt, Call) and stmt.func in (Builtin.BARRIER, Builtin.SIGNAL, Builtin.BARRIER_WAIT):
        yield EMPTY


@_of_stmt("synchronisation")
def store_for_atomic(stmt: Stmt) -> Iterator[Stmt]:
    if isinstance(stmt, Call) and (send := _send(stmt, SendOp.ATOMIC_FADD, SendOp.ATOMIC_ADD)):
        yield Call(replace(send, op=SendOp.STORE), stmt.args)


@_of_stmt("initialisation")
def skip_clearing(stmt: Stmt) -> Iterator[Stmt]:
    if isinstance(stmt, Call) and stmt.func is Builtin.ZERO_OUT:
        yield EMPTY
    elif isinstance(stmt, Call) and isinstance(stmt.func, (Dpas, Mad)) and stmt.args[1] is ZERO:
        yield stmt.with_arg(1, stmt.args[0])
