"""What the driver and the hardware give a thread at its start: r0, local ids and arguments."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Final, TypeAlias

import numpy as np

from gpujit.arith import div_up, round_up
from gpujit.errors import Unimplemented
from gpujit.hw import GPUS, Arch
from gpujit.ir.types import S64
from gpujit.isa.kernel import Argument, ArgumentKind, MachineKernel
from gpujit.isa.message import Space
from gpujit.kernel import Launch, Triple
from gpujit.sim.assembler import Assembler
from gpujit.sim.buffers import Buffer, Pointer
from gpujit.sim.faults import Fault, Kind, Site
from gpujit.sim.from_isa.register_file import RegisterFile
from gpujit.sim.machine import bytecode as bc
from gpujit.sim.patterns import dense
from gpujit.sim.program import MemoryBuffer, global_base
from gpujit.sim.sends import Sends

Value: TypeAlias = bytes | Pointer | None  # a scalar's bytes, or an address, which may be null

_GROUP_IDS_AT: Final = (4, 24, 28)  # in r0
_THREAD_INDEX_AT, _THREAD_COUNT_AT, _INDIRECT_POINTER_AT = 8, 11, 56
_PROLOGUE_OVERREAD: Final = 512  # it loads whole registers of arguments


@dataclass(frozen=True, slots=True)
class Dispatch:
    """One launch, with ranges in work items. A binary has its arguments by index, and a listing by name."""

    kernel: MachineKernel
    global_range: Triple
    local_range: Triple
    arguments: Sequence[Value] | Mapping[str, Value]

    @property
    def launch(self) -> Launch:
        """On the GPU that stands for the kernel's generation."""
        kernel, (x, y, z), local = self.kernel, self.global_range, self.local_range
        if min(*local, kernel.simd) < 1:
            raise Fault(Kind.MALFORMED, f"no launch has a local range of {local}", Site(kernel=kernel.name))
        if x % local[0] or y % local[1] or z % local[2]:
            raise Unimplemented("the simulator has no thread groups of uneven size")
        threads = (div_up(prod(local), kernel.simd), 1, 1)
        if local[0] % kernel.simd == 0:
            threads = (local[0] // kernel.simd, local[1], local[2])
        gpu = next(gpu for gpu in GPUS.values() if gpu.arch is kernel.arch)
        return Launch(
            gpu, kernel.simd, kernel.registers, (x // local[0], y // local[1], z // local[2]), threads
        )


def _base(index: int, size: int) -> int:
    """A multiple of 2^32 lies within each buffer, so that a lost carry between an address's halves shows."""
    return global_base(index) - size // 2 // bc.PAGE_BYTES * bc.PAGE_BYTES


class ThreadStart:
    """Also lays out the address space. `memory` has the global buffers, the indirect data, and SLM."""

    def __init__(self, dispatch: Dispatch, launch: Launch, buffers: Mapping[str, Buffer]) -> None:
        self.dispatch, self.kernel, self.launch = dispatch, dispatch.kernel, launch
        self.group_size = prod(launch.threads)
        self.globals = {
            name: MemoryBuffer(name, _base(index, buffer.size), may_be_read=True)
            for index, (name, buffer) in enumerate(buffers.items())
        }
        self.passed: list[MemoryBuffer] = []  # those that the arguments point into
        self.indirect = MemoryBuffer("the indirect data", global_base(len(buffers)))
        self.slm = MemoryBuffer("slm", 0, self.kernel.slm_bytes)
        self.memory = [*self.globals.values(), self.indirect, self.slm]

    def buffer_of(self, space: Space) -> int:
        if space is Space.GLOBAL:
            return bc.BY_ADDRESS
        return len(self.globals) + (1 if space is Space.SLM else 0)

    def emit(self, asm: Assembler, file: RegisterFile) -> None:
        kernel, grf_size = self.kernel, self.kernel.grf_size
        payload, ids = self._payload(), self._local_ids()
        inline, rest = (
            payload[: kernel.inline_bytes],
            payload[kernel.inline_bytes :] + bytes(_PROLOGUE_OVERREAD),
        )
        self.indirect.constant = np.frombuffer(rest + ids.tobytes(), np.uint8)
        asm.fill(
            file.registers.write(file.control, 0, dense(file.control.size)), bc.ZERO_SLOT, file.control.size
        )
        self._emit_r0(asm, file.registers.write(file.grf, 0, dense(grf_size)))
        if size := min(ids[0].nbytes, (kernel.payload_register - 1) * grf_size):
            first, step = asm.integer(self.indirect.base + len(rest)), asm.integer(ids[0].nbytes)
            where = asm.int_op("mad", S64, 1, first, bc.THREAD_SLOT, step)
            sends = Sends(asm, self.launch.gpu)
            route = sends.block(self.buffer_of(Space.INDIRECT), bc.LOAD, size, 1, None, in_slm=False)
            sends.load(route, file.registers.write(file.grf, grf_size, dense(size)), where, asm.integer(1))
        if inline:
            start = file.registers.write(file.grf, kernel.payload_register * grf_size, dense(len(inline)))
            asm.place(start, asm.constant(inline), len(inline))

    def _emit_r0(self, asm: Assembler, start: int) -> None:
        """Its first dword is the 32-bit address of the indirect data: zero."""
        r0 = bytearray(self.kernel.grf_size)
        r0[_THREAD_COUNT_AT] = self.group_size % 256
        if self.kernel.arch >= Arch.XE3P:
            struct.pack_into("Q", r0, _INDIRECT_POINTER_AT, self.indirect.base)
        asm.place(start, asm.constant(bytes(r0)), len(r0))
        asm.place(start + _THREAD_INDEX_AT, bc.THREAD_SLOT, 1)
        rest = bc.GROUP_SLOT
        for at, size in zip(_GROUP_IDS_AT, self.launch.groups, strict=True):
            if size > 1:
                asm.place(start + at, asm.int_op("mod", S64, 1, rest, asm.integer(size)), 4)
                rest = asm.int_op("div", S64, 1, rest, asm.integer(size))

    def _local_ids(self) -> np.ndarray:
        """For each thread: x, y and z of every lane, each in whole registers."""
        simd, (width, height, _) = self.kernel.simd, self.dispatch.local_range
        items = np.arange(self.group_size * simd).reshape(-1, simd)
        ids = np.zeros((self.group_size, 3, max(simd, self.kernel.grf_size // 2)), np.uint16)
        for axis, values in enumerate((items % width, items // width % height, items // (width * height))):
            ids[:, axis, :simd] = values
        return ids

    def _payload(self) -> bytes:
        kernel = self.kernel
        size = max([kernel.inline_bytes, *[argument.offset + argument.size for argument in kernel.arguments]])
        payload = bytearray(round_up(size, 32))
        for argument in kernel.arguments:
            data = self._bytes_of(argument).ljust(argument.size, b"\0")[: argument.size]
            payload[argument.offset : argument.offset + argument.size] = data
        return bytes(payload)

    def _bytes_of(self, argument: Argument) -> bytes:
        if argument.kind is ArgumentKind.LOCAL_SIZE:
            return struct.pack("3I", *self.dispatch.local_range)
        if argument.kind is ArgumentKind.INDIRECT_DATA:
            return struct.pack("Q", self.indirect.base)
        value = self._value_of(argument)
        if not isinstance(value, Pointer):
            return value or b""
        self.passed.append(buffer := self.globals[value.buffer])
        return struct.pack("q", buffer.base + value.offset)

    def _value_of(self, argument: Argument) -> Value:
        given = self.dispatch.arguments
        if isinstance(given, Mapping):
            if argument.name in given:
                return given[argument.name]
        elif argument.index is not None and argument.index < len(given):
            return given[argument.index]
        raise Fault(Kind.MALFORMED, f"the argument {argument.name or argument.index} is given no value")
