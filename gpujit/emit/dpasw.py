"""dpasw, where two fused threads each load half of src2: `inject_dpasw` in dsl/ir/pass/dpasw.cpp."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gpujit.emit.dpas_chains import DST, SRC1, SRC2, systolic
from gpujit.errors import BadConfig
from gpujit.hw import Gpu
from gpujit.ir.expr import Const, Expr, Var, base_of, is_const, offset_of
from gpujit.ir.funcs import MASK, REGS, WHERE, Dpas, Send
from gpujit.ir.stmt import EMPTY, Call, Stmt
from gpujit.ir.traverse import find, rewrite_stmts
from gpujit.simplify import simplify


class Dpasw(NamedTuple):
    body: Stmt
    src2_buf: Var
    src2_size: int  # what that buffer shrinks to
    permutation: tuple[tuple[int, int], ...]  # of the accumulator's registers


@dataclass(eq=False, slots=True)
class _Load:
    call: Call
    send: Send
    size: int
    shares_with: _Load | None = None  # the load whose registers this one's users read
    replacement: Call | None = None
    is_dropped: bool = False
    users: list[_Multiply] = field(default_factory=list)

    @property
    def is_unmasked(self) -> bool:
        mask = self.call.args[MASK]
        return mask is None or is_const(mask)


@dataclass(eq=False, slots=True)
class _Multiply:
    call: Call
    dpas: Dpas
    load: _Load
    is_wide: bool = False
    src2_shift: int = 0


def inject_dpasw(gpu: Gpu, body: Stmt, thread_x: Var) -> Dpasw | None:
    """Turn what dpas calls it can into dpasw; None if it can turn none. Threads pair along `thread_x`."""
    if not gpu.has_dpasw:
        return None
    loads, multiplies = _match_loads(body, gpu.grf_size)
    permutation: dict[int, int] = {}
    parity = thread_x % 2
    i = 0
    while i < len(multiplies):
        first = multiplies[i]
        if i + 1 < len(multiplies) and _are_neighbours(first, second := multiplies[i + 1]):
            _share_pair(first, second, parity)
            permutation |= _interleaved_rows(first, second, gpu.grf_size)
            i += 1
        elif _can_halve(first, thread_x):
            _share_halves(first, parity)
        i += 1
    if not any(multiply.is_wide for multiply in multiplies):
        return None
    src2_buf = base_of(multiplies[0].call.arg(SRC2))
    changes, size = _repack(loads, src2_buf, gpu.grf_size)
    moved = tuple(sorted((old, new) for old, new in permutation.items() if old != new))
    return Dpasw(rewrite_stmts(body, lambda stmt: changes.get(stmt, stmt)), src2_buf, size, moved)


def _match_loads(body: Stmt, grf_size: int) -> tuple[list[_Load], list[_Multiply]]:
    """Tie each dpas to the message that loads its src2. No multiplies if one is not an exact fit."""
    loads: list[_Load] = []
    multiplies: list[_Multiply] = []
    latest: dict[Expr, _Load] = {}
    for call in find(body, Call):
        if isinstance(call.func, Send):
            load = _Load(call, call.func, call.func.payload_size(grf_size))
            if (earlier := latest.get(call.arg(REGS))) and earlier.size == load.size:
                load.shares_with = earlier
            loads.append(load)
            latest[call.arg(REGS)] = load
        elif (dpas := systolic(call)) and (source := latest.get(call.arg(SRC2))):
            if source.size != dpas.src2_size:
                return loads, []
            multiplies.append(_Multiply(call, dpas, source))
            source.users.append(multiplies[-1])
    return loads, multiplies


def _are_neighbours(first: _Multiply, second: _Multiply) -> bool:
    """Whether the two multiply the same src1 by adjacent parts of src2, loaded without masks."""
    return (
        first.dpas == second.dpas
        and first.call.arg(SRC1) is second.call.arg(SRC1)
        and first.load.is_unmasked
        and second.load.is_unmasked
        and offset_of(second.call.arg(SRC2)) - offset_of(first.call.arg(SRC2)) == first.dpas.src2_size
    )


def _share_pair(first: _Multiply, second: _Multiply, parity: Expr) -> None:
    """The even thread keeps the first load and the odd thread the second."""
    first.is_wide = second.is_wide = True
    second.src2_shift = second.dpas.src2_size // 2
    if first.load.replacement is not None:
        return
    where = first.load.call.arg(WHERE)
    distance = simplify(second.load.call.arg(WHERE) - where)
    if not isinstance(distance, Const):
        raise BadConfig(f"dpasw needs loads a constant distance apart, not {distance}")
    first.load.replacement = first.load.call.with_arg(WHERE, where + parity * distance)
    second.load.is_dropped = True
    second.load.shares_with = first.load


def _interleaved_rows(first: _Multiply, second: _Multiply, grf_size: int) -> dict[int, int]:
    """Each dpasw of a pair computes half the rows of both results; map where each row ends up."""
    half = first.dpas.rows // 2
    results = [offset_of(multiply.call.arg(DST)) // grf_size for multiply in (first, second)]
    return {
        result + row: results[row >= half] + which * half + row % half
        for which, result in enumerate(results)
        for row in range(first.dpas.rows)
    }


def _can_halve(multiply: _Multiply, thread_x: Var) -> bool:
    load = multiply.load
    differs_by_thread = any(thread_x in arg.variables for arg in load.call.exprs)
    return not differs_by_thread and load.is_unmasked and multiply.dpas.rows % 2 == 0


def _share_halves(multiply: _Multiply, parity: Expr) -> None:
    """The even thread loads the first half of the rows, and the odd thread the second."""
    load = multiply.load
    if load.send.type.lanes % 2:
        raise BadConfig(f"dpasw cannot halve a load of {load.send.type}")
    multiply.is_wide = True
    halved = Call(replace(load.send, type=load.send.type.x(load.send.type.lanes // 2)), load.call.args)
    load.replacement = halved.with_arg(WHERE, halved.arg(WHERE) + parity * (multiply.dpas.src2_size // 2))


def _repack(loads: list[_Load], src2_buf: Var, grf_size: int) -> tuple[dict[Stmt, Stmt], int]:
    """Close the gaps that sharing leaves in `src2_buf`. Returns the new calls and the buffer's size."""
    changes: dict[Stmt, Stmt] = {}
    offsets: dict[_Load, int] = {}
    size = 0
    for load in loads:
        if base_of(load.call.arg(REGS)) is not src2_buf:
            continue
        owner = load
        while owner.shares_with:
            owner = owner.shares_with
        if owner not in offsets:
            offsets[owner] = size
            send = (owner.replacement or owner.call).func
            size += send.payload_size(grf_size) if isinstance(send, Send) else 0
        regs = src2_buf[offsets[owner]]
        changes[load.call] = (
            EMPTY if load.is_dropped else (load.replacement or load.call).with_arg(REGS, regs)
        )
        for user in load.users:
            if user.is_wide != (load.is_dropped or load.replacement is not None):
                raise BadConfig("a load of src2 would feed both dpas and dpasw")
            call = Call(replace(user.dpas, is_dpasw=user.is_wide), user.call.args)
            changes[user.call] = call.with_arg(SRC2, regs[user.src2_shift])
    return changes, size
