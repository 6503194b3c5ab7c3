"""A loop nest kept in registers, for code that walks it from outside its loops.

Prefetches run some iterations ahead of the loops, and Stream-K starts in the middle of them.

In oneDNN: `iterator_t` (conv/jit/v2/builder.cpp).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from gpujit.conv.v2.offsets import Loop, Offsets, Storage
from gpujit.ir.expr import Expr, Load, Operand
from gpujit.ir.stmt import EMPTY, If, Stmt, seq, store
from gpujit.ir.types import S32


class _Wheel(NamedTuple):
    """One loop of the nest."""

    counter: Load
    loop: Loop
    move_offsets: Stmt  # by one step of this loop


class Odometer(NamedTuple):
    start: Stmt  # to the first iteration
    tick: Stmt  # to the next, taking the offsets along
    is_running: Expr  # false once it has passed the last


def odometer(storage: Storage, offsets: Offsets, iterations: Expr) -> Odometer:
    """Over `iterations` steps of the loops of `offsets`, whose messages must all have been emitted."""

    def register() -> Load:
        return Load(S32, storage.temporary("i", S32.size))

    to_go = register()
    wheels = [_Wheel(register(), loop, offsets.advance(level)) for level, loop in enumerate(offsets.loops)]
    start = seq([_set(to_go, iterations - 1), *[_set(wheel.counter, wheel.loop.first) for wheel in wheels]])
    count_down = _set(to_go, to_go + -1)  # oneDNN's text adds -1
    return Odometer(start, seq([count_down, _turn(wheels)]), to_go >= 0)


def _turn(wheels: Sequence[_Wheel]) -> Stmt:
    """Turn the first wheel. At its bound it rolls over and turns the rest; the last never rolls over."""
    if not wheels:
        return EMPTY
    wheel, *outer = wheels
    stmts = [_set(wheel.counter, wheel.counter + 1), wheel.move_offsets]
    if outer:
        stmts.append(If(wheel.counter >= wheel.loop.bound, seq([_set(wheel.counter, 0), _turn(outer)])))
    return seq(stmts)


def _set(register: Load, value: Operand) -> Stmt:
    return store(register.buf, 0, value)
