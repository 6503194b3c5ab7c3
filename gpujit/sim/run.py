"""One launch of a program: the memory that the machine works in, and its threads."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from math import prod
from typing import Final

import numpy as np
from numpy.typing import NDArray

from gpujit.arith import div_up, round_up
from gpujit.kernel import Launch
from gpujit.sim import bytecode as bc
from gpujit.sim.bytecode import Stop
from gpujit.sim.loader import compiled_machine
from gpujit.sim.lower import Program
from gpujit.sim.tensors import Array, Bytes, Tensor, aligned_zeros

# A step is one line of IR. Real kernels stay far below these limits, which grow with the tensors.
_THREAD_STEPS: Final = 1 << 24
_THREAD_STEPS_PER_BYTE: Final = 64
_LAUNCH_STEPS: Final = 1 << 29
_LAUNCH_STEPS_PER_BYTE: Final = 1 << 14
_BYTES_WORTH_A_THREAD: Final = 1 << 20


@dataclass(frozen=True, slots=True)
class Buffer:
    """An argument of the kernel. The simulator never changes `data`."""

    tensor: Tensor
    data: Bytes | None  # None: an output that starts undefined
    is_output: bool = False
    must_be_written: bool = True  # every element of an output
    padding_must_be_zero: bool = True

    @property
    def size(self) -> int:
        return self.tensor.size if self.data is None else self.data.size


class Run:
    """Runs on construction. `watch` is an output's name and a byte of it whose last writer is wanted.

    With `hollow_group`, only that group runs, briefly, and global buffers have bounds but no contents.
    """

    def __init__(
        self,
        program: Program,
        launch: Launch,
        buffers: Mapping[str, Buffer],
        poison: int,
        threads: int = 1,
        watch: tuple[str, int] | None = None,
        hollow_group: int | None = None,
    ) -> None:
        self.program, self.group_size, self.poison = program, prod(launch.threads), poison
        self.memory: dict[str, Bytes] = {}
        self.writers: dict[str, NDArray[np.uint16]] = {}  # a tag for each granule of an output
        self.granules: dict[str, int] = {}  # in bytes
        self._held: list[Array] = []  # what the machines know only by address
        rows = np.zeros((len(program.buffers), bc.BUFFER_WORDS), np.int64)
        for row, used in zip(rows, program.buffers, strict=True):
            # A scattered store may be at any address, but one that splits an element is wrong anyway.
            element = 1 if used.slm_size is not None else buffers[used.name].tensor.layout.type.size
            granule = self.granules[used.name] = max(used.granule, min(element, 4))
            row[bc.BASE], row[bc.GRANULE_SHIFT] = used.base, granule.bit_length() - 1
            if used.slm_size is None and hollow_group is not None:
                row[bc.KIND], row[bc.SIZE] = bc.HOLLOW, buffers[used.name].size
            elif used.slm_size is None:
                self._bind(row, used.name, buffers[used.name], granule, used.first_read > 0)
        groups, total = range(prod(launch.groups)), sum(buffer.size for buffer in buffers.values())
        if hollow_group is not None:
            groups, total = range(hollow_group, hollow_group + 1), 0
        count = max(1, min(threads, len(groups), total // _BYTES_WORTH_A_THREAD))
        share = div_up(len(groups), count)
        parts = [self._machine(rows, groups[i * share : (i + 1) * share], total) for i in range(count)]
        self.machines = np.stack([machine for machine, _ in parts])
        self.buffer_records = [records for _, records in parts]
        self.machines[:, bc.IS_CONCURRENT] = count > 1
        if watch:
            self.machines[:, bc.WATCHED_ADDRESS] = self.memory[watch[0]].ctypes.data + watch[1]
        addresses, run = [machine.ctypes.data for machine in self.machines], compiled_machine()
        if count == 1:
            stops = [run(addresses[0])]
        else:
            with ThreadPoolExecutor(count) as pool:
                stops = list(pool.map(run, addresses))
        first = next((index for index, stop in enumerate(stops) if stop), 0)
        self.stop, self.stopped = Stop(stops[first]), self.machines[first].tolist()
        self._held.clear()

    def _hold(self, array: Array) -> int:
        self._held.append(array)
        return array.ctypes.data

    def _bind(self, row: Array, name: str, buffer: Buffer, granule: int, is_read: bool) -> None:
        if buffer.is_output or buffer.data is None:
            data = aligned_zeros(buffer.size)
            if buffer.data is not None:
                data[:] = buffer.data
            elif is_read:
                data[:] = self.poison
            self.writers[name] = np.zeros(div_up(data.size, granule), np.uint16)
            row[bc.KIND], row[bc.SHADOW] = bc.OUTPUT, self.writers[name].ctypes.data
        else:
            data, row[bc.KIND] = np.ascontiguousarray(buffer.data), bc.INPUT
        self.memory[name] = data
        row[bc.ADDRESS], row[bc.SIZE] = data.ctypes.data, data.nbytes

    def _machine(self, shared_rows: Array, groups: range, total_bytes: int) -> tuple[Array, Array]:
        program, rows = self.program, shared_rows.copy()
        for row, used in zip(rows, program.buffers, strict=True):
            if used.slm_size is not None:
                plane = round_up(4 * div_up(used.slm_size, used.granule), 64) + 64  # stamps go 16 at a time
                row[bc.KIND], row[bc.SIZE], row[bc.SHADOW_BYTES] = bc.SHARED_LOCAL, used.slm_size, 3 * plane
                row[bc.ADDRESS], row[bc.SHADOW] = (
                    self._hold(aligned_zeros(n)) for n in (used.slm_size, 3 * plane)
                )
        stride = round_up(program.frame.size, 64)
        frames = aligned_zeros(stride * (self.group_size if program.threads_wait else 1)).reshape(-1, stride)
        frames[:, : program.frame.size] = program.frame
        frames[:, program.frame_origin + bc.POISON_SLOT :][:, :8] = self.poison
        m = np.zeros(bc.MACHINE_WORDS, np.int64)
        m[bc.CODE], m[bc.TABLES] = program.code.ctypes.data, program.tables.ctypes.data
        m[bc.BUFFERS], m[bc.BUFFER_COUNT] = rows.ctypes.data, len(rows)
        m[bc.THREADS] = self._hold(np.zeros((self.group_size, bc.THREAD_WORDS), np.int64))
        m[bc.GROUP_SIZE], m[bc.POISON] = self.group_size, self.poison
        m[bc.FRAMES], m[bc.FRAME_STRIDE] = (
            self._hold(frames) + program.frame_origin,
            stride * program.threads_wait,
        )
        m[bc.FIRST_GROUP], m[bc.END_GROUP], m[bc.PROGRAM_STEPS] = groups.start, groups.stop, program.lines
        m[bc.THREAD_STEP_LIMIT] = _THREAD_STEPS + _THREAD_STEPS_PER_BYTE * total_bytes
        m[bc.STEPS_LEFT] = _LAUNCH_STEPS + _LAUNCH_STEPS_PER_BYTE * total_bytes
        return m, rows
