"""One launch of a program: the machines that share its thread groups, and their records."""

from __future__ import annotations

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Final

import numpy as np

from gpujit.arith import div_up, round_up
from gpujit.sim.buffers import Pointer
from gpujit.sim.faults import Kind, Waiver
from gpujit.sim.machine import bytecode as bc
from gpujit.sim.machine.bytecode import Stop
from gpujit.sim.machine.loader import compiled_machine
from gpujit.sim.memory import HollowMemory
from gpujit.sim.program import Program
from gpujit.sim.tensors import Array, aligned_zeros

# A step is one line of a program. Real kernels stay far below these limits, which grow with the tensors.
_THREAD_STEPS: Final = 1 << 24
_THREAD_STEPS_PER_BYTE: Final = 64
_LAUNCH_STEPS: Final = 1 << 29
_LAUNCH_STEPS_PER_BYTE: Final = 1 << 14
_BYTES_WORTH_A_THREAD: Final = 1 << 20
_WAIVABLE: Final = {Kind.MISALIGNED: bc.MAY_MISALIGN, Kind.SLM_RACE: bc.MAY_RACE}


class Run:
    """Runs on construction. `watch` is a byte of an output whose last writer is wanted.

    `max_steps` takes the place of the limit past which a launch counts as endless.
    """

    def __init__(
        self,
        program: Program,
        memory: HollowMemory,
        groups: range,
        threads: int = 1,
        watch: Pointer | None = None,
        max_steps: int | None = None,
        waivers: Collection[Waiver] = (),
    ) -> None:
        self.program, self.memory = program, memory
        self._held: list[Array] = []  # what the machines know only by address
        total = sum(buffer.size for buffer in memory.buffers.values())
        count = max(1, min(threads, len(groups), total // _BYTES_WORTH_A_THREAD))
        share, rows = div_up(len(groups), count), self._global_records(waivers)
        self.buffer_records = [self._with_slm(rows.copy()) for _ in range(count)]
        self.machines = machines = np.zeros((count, bc.MACHINE_WORDS), np.int64)
        for index, m in enumerate(machines):
            self._prepare(m, self.buffer_records[index], groups[index * share : (index + 1) * share])
        self._steps = _LAUNCH_STEPS + _LAUNCH_STEPS_PER_BYTE * total if max_steps is None else max_steps
        machines[:, bc.STEPS_LEFT] = self._steps
        machines[:, bc.THREAD_STEP_LIMIT] = _THREAD_STEPS + _THREAD_STEPS_PER_BYTE * total
        machines[:, bc.IS_CONCURRENT] = count > 1
        for used in program.buffers:
            if watch and used.name == watch.buffer:
                machines[:, bc.WATCHED_ADDRESS] = used.base + watch.offset
        addresses, machine = [m.ctypes.data for m in machines], compiled_machine()
        if count == 1:
            stops = [machine(addresses[0])]
        else:
            with ThreadPoolExecutor(count) as pool:
                stops = list(pool.map(machine, addresses))
        first = next((index for index, stop in enumerate(stops) if stop), 0)
        self.stop, self.stopped = Stop(stops[first]), machines[first].tolist()
        self._held.clear()

    @property
    def steps(self) -> int:
        return int((self._steps - self.machines[:, bc.STEPS_LEFT]).sum())

    def _hold(self, array: Array) -> int:
        self._held.append(array)
        return array.ctypes.data

    def _global_records(self, waivers: Collection[Waiver]) -> Array:
        rows = np.zeros((len(self.program.buffers), bc.BUFFER_WORDS), np.int64)
        for row, used in zip(rows, self.program.buffers, strict=True):
            row[bc.BASE] = used.base
            for kind, name in waivers:
                if kind in _WAIVABLE and name in ("", used.name):
                    row[_WAIVABLE[kind]] = True
            if used.constant is not None:
                row[bc.KIND], row[bc.ADDRESS] = bc.INPUT, used.constant.ctypes.data
                row[bc.SIZE] = row[bc.FREE_BYTES] = used.constant.size
            elif used.slm_size is None:
                self.memory.bind(row, used)
        rows[rows[:, bc.HAS_PAGES] != 0, bc.FREE_BYTES] = 0
        return rows

    def _with_slm(self, rows: Array) -> Array:
        for row, used in zip(rows, self.program.buffers, strict=True):
            if used.slm_size is not None:
                self._bind_slm(row, used.slm_size)
        return rows

    def _bind_slm(self, row: Array, size: int) -> None:
        plane = round_up(4 * size, 64) + 128  # room for a stamp on each byte, read 8 at a time
        row[bc.KIND], row[bc.SIZE], row[bc.SHADOW_BYTES] = bc.SHARED_LOCAL, size, 3 * plane
        row[bc.ADDRESS], row[bc.SHADOW] = (
            self._hold(aligned_zeros(size)),
            self._hold(aligned_zeros(3 * plane)),
        )
        row[bc.GRANULE_SHIFT] = bc.COARSEST_SLM_SHIFT

    def _prepare(self, m: Array, rows: Array, groups: range) -> None:
        program, poison = self.program, self.memory.poison
        code, tables, frame, origin = program.bytecode
        stride, threads_wait = round_up(frame.size, 64), program.bytecode.threads_wait
        frames = aligned_zeros(stride * (program.group_size if threads_wait else 1)).reshape(-1, stride)
        frames[:, : frame.size] = frame
        frames[:, origin + bc.POISON_SLOT :][:, :8] = poison
        m[bc.CODE], m[bc.TABLES] = code.ctypes.data, tables.ctypes.data
        m[bc.BUFFERS], m[bc.BUFFER_COUNT] = rows.ctypes.data, len(rows)
        m[bc.GLOBAL_COUNT] = sum(used.slm_size is None for used in program.buffers)
        m[bc.THREADS] = self._hold(np.zeros((program.group_size, bc.THREAD_WORDS), np.int64))
        m[bc.GROUP_SIZE], m[bc.POISON] = program.group_size, poison
        m[bc.FRAMES], m[bc.FRAME_STRIDE] = self._hold(frames) + origin, stride if threads_wait else 0
        m[bc.FIRST_GROUP], m[bc.END_GROUP], m[bc.PROGRAM_STEPS] = groups.start, groups.stop, program.lines
        m[bc.READABLE_TAG] = bc.ATOMIC_TAG if program.swaps else bc.EARLIER_TAG
        self.memory.attach(m)
