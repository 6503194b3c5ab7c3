"""What a send asks for, whichever generation's descriptors said it."""

from __future__ import annotations

from enum import StrEnum
from typing import NamedTuple


class Action(StrEnum):
    LOAD = "load"
    PREFETCH = "prefetch"  # a load into null
    STORE = "store"
    ATOMIC = "atomic"  # returns the old values, unless the destination is null
    FENCE = "fence"
    BARRIER = "barrier"  # signals; `sync.bar` waits
    END = "end"  # of the thread


class Space(StrEnum):
    GLOBAL = "global"
    SLM = "slm"
    INDIRECT = "indirect"  # 32-bit addresses, with which a prologue reads arguments and local ids


class Shape(StrEnum):
    SCATTERED = "scattered"  # an address and a mask bit for each lane
    BLOCK = "block"  # one address and one mask bit
    LEGACY_BLOCK = "legacy block"  # one address; dword i obeys mask bit `i % lanes`
    BLOCK_2D = "2D block"  # a header describes surface and block; one mask bit


class Descriptor(NamedTuple):
    """A message as it is encoded."""

    unit: str  # the shared function: ugm, slm, dc0, dc1, gtwy, ts
    bits: int
    extended: int = 0  # without the unit and the length of the data


class Message(NamedTuple):
    """A lane's address is `base + address * scale + offset`, and `count` elements lie there in a row.

    In the registers, element k of lane i is at byte `k * stride + i * slot_bytes`. That holds for
    blocks too, which have only lane 0. A compare-and-swap has its new values `stride` after the old.
    """

    action: Action
    descriptor: Descriptor
    # Whole registers, as the instruction states them.
    address_registers: int = 0
    data_registers: int = 0
    result_registers: int = 0

    space: Space = Space.GLOBAL
    shape: Shape = Shape.SCATTERED
    element_bytes: int = 0
    count: int = 1  # type: ignore[assignment]  # hides a method of tuples that means nothing here
    slot_bytes: int = 0
    stride: int = 0
    zero_extends: bool = True  # or else a load leaves junk in the rest of a slot
    alignment: int = 1  # in bytes, of each address
    atomic: str = ""  # iadd, fadd, bfadd, cmpxchg, fcmpxchg and so on

    address_bytes: int = 8
    address_is_signed: bool = False
    address_at: int = 0  # the byte of the first source at which the addresses start
    scale: int = 1
    offset: int = 0
    base_at: int | None = None  # the byte of s0 that holds a 64-bit base

    # Of a 2D block. The offsets count elements and rows, and add to those of the header.
    transposed: bool = False
    vnni: bool = False
    x_offset: int = 0
    y_offset: int = 0
