"""A kernel in machine code, with all that is needed to start its threads."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from gpujit.arith import div_up, round_up
from gpujit.hw import Arch
from gpujit.isa.instruction import Instruction


class BadMachineCode(Exception):
    """The binary or the listing is damaged."""


def register_bytes(arch: Arch) -> int:
    return 64 if arch >= Arch.XEHPC else 32


def payload_register(arch: Arch, simd: int) -> int:
    """After r0 come three local ids, of 16 bits a lane, each in whole registers."""
    return 1 + 3 * div_up(2 * simd, register_bytes(arch))


class ArgumentKind(StrEnum):
    """By the names of `.ze_info`."""

    POINTER = "arg_bypointer"
    VALUE = "arg_byvalue"
    LOCAL_SIZE = "local_size"  # three dwords
    INDIRECT_DATA = "indirect_data_pointer"


@dataclass(frozen=True, slots=True)
class Argument:
    """A binary knows an argument by its index, and a listing by its name."""

    kind: ArgumentKind
    offset: int  # in the payload
    size: int
    index: int | None = None
    name: str = ""


def payload_bytes(arguments: Iterable[Argument]) -> int:
    return round_up(max((argument.offset + argument.size for argument in arguments), default=0), 32)


@dataclass(frozen=True, slots=True, eq=False)
class MachineKernel:
    """A thread starts at `entry` with r0, its local ids from r1, and `inline_bytes` of the payload.

    The code from there on loads the rest of the payload from the indirect data. The code before
    `entry` loads the local ids, for hardware that does not.
    """

    name: str
    arch: Arch
    instructions: tuple[Instruction, ...]
    simd: int
    registers: int
    slm_bytes: int
    has_barrier: bool
    arguments: tuple[Argument, ...]
    entry: int
    inline_bytes: int  # on XeLP, the whole payload
    payload_register: int  # where the payload starts, after the local ids
    statements: tuple[str, ...] = ()  # from a listing: the IR statement of each instruction

    @property
    def grf_size(self) -> int:
        return register_bytes(self.arch)
