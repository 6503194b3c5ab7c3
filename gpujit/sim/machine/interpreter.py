"""The interpreter loop and the scheduler of a thread group. This is numba code.

A thread runs until it ends or must wait. Races are found from the order that barriers impose, so the
order in which threads happen to run here hides none.
"""

from __future__ import annotations

from typing import Any, Final

from gpujit.sim.machine import bytecode as bc
from gpujit.sim.machine.bytecode import STAMP_SHIFT, Stop
from gpujit.sim.machine.eltwise import apply_eltwise
from gpujit.sim.machine.intrinsics import (
    copy_bytes,
    floats,
    inlined,
    ints,
    jitted,
    merged,
    octets,
    straight_run,
    words,
)
from gpujit.sim.machine.messages import send_2d, send_block, send_scattered

_MAX_BARRIERS: Final = (1 << 31 - STAMP_SHIFT) - 2  # what a stamp can count


@jitted
def _thread(m: Any, index: int) -> Any:
    return words(m[bc.THREADS] + 8 * bc.THREAD_WORDS * index)


@jitted
def _exchange(m: Any, index: int, instruction: Any) -> None:
    """For dpasw: give both threads of a pair N pieces of B bytes from each, the even thread's first."""
    even = m[bc.FRAMES] + (index & -2) * m[bc.FRAME_STRIDE]
    odd, size = even + m[bc.FRAME_STRIDE], instruction[bc.B]
    for piece in range(2 * instruction[bc.N]):
        source = (odd if piece & 1 else even) + instruction[bc.A] + (piece >> 1) * size
        copy_bytes(even + instruction[bc.DST] + piece * size, source, size)
        copy_bytes(odd + instruction[bc.DST] + piece * size, source, size)


@inlined
def _send(m: Any, op: int, message: Any, where: int, regs: int) -> int:
    """`shortcuts.py` has found its mask and its buffer."""
    index, mask = m[bc.FAULT_BUFFER], m[bc.MASK]
    if index == bc.NO_BUFFER:
        return 0 if message[bc.ACTION] == bc.PREFETCH else Stop.WILD_ADDRESS.value
    buffer = words(m[bc.BUFFERS] + 8 * bc.BUFFER_WORDS * index)
    if op == bc.BLOCK:
        return send_block(m, buffer, message, where, regs, mask)
    if op == bc.SCATTERED:
        return send_scattered(m, buffer, message, where, regs, mask)
    return send_2d(m, buffer, message, where, regs)


@jitted
def _signal(m: Any, thread: Any) -> int:
    if thread[bc.SIGNALS] > thread[bc.WAITS]:
        return Stop.UNPAIRED_BARRIER.value
    if m[bc.ARRIVED] > 0 and m[bc.BARRIER_LINE] != m[bc.CURRENT_LINE]:
        m[bc.FAULT_DETAIL] = m[bc.BARRIER_LINE]
        return Stop.DIVERGENT_BARRIER.value
    m[bc.BARRIER_LINE] = m[bc.CURRENT_LINE]
    thread[bc.SIGNALS] += 1
    m[bc.STAMP] += 1 << STAMP_SHIFT
    m[bc.ARRIVED] += 1
    if m[bc.ARRIVED] == m[bc.GROUP_SIZE]:
        m[bc.ARRIVED] = 0
        m[bc.PHASE] += 1
    return Stop.ENDLESS.value if m[bc.PHASE] > _MAX_BARRIERS else 0


@merged
def _run_thread(address: int, index: int, frame: int) -> int:
    m = words(address)
    thread, code, tables = _thread(m, index), m[bc.CODE], m[bc.TABLES]
    m[bc.STAMP] = thread[bc.SIGNALS] + 1 << STAMP_SHIFT | index
    m[bc.ORDERED_BELOW] = thread[bc.WAITS] + 1 << STAMP_SHIFT
    thread[bc.STATUS], m[bc.FRAME] = bc.READY, frame
    m[bc.TAG] = m[bc.THREAD] % bc.TAG_MODULUS + bc.EARLIER_TAG + 1
    pc, stop = thread[bc.PC], 0
    while stop == 0 and thread[bc.STATUS] == bc.READY:
        here = straight_run(pc, frame, address)
        instruction, pc = ints(here), here + bc.INSTRUCTION_BYTES
        op, dst, a = instruction[bc.OP], frame + instruction[bc.DST], frame + instruction[bc.A]
        m[bc.CURRENT_LINE] = instruction[bc.LINE]
        if op > bc.END:  # a `block` that has something to check
            op = bc.BLOCK
        if bc.BLOCK <= op <= bc.BLOCK_2D:
            stop = _send(m, op, ints(tables + instruction[bc.AUX]), a, dst)
        elif op == bc.JUMP_UNLESS:
            stop = Stop.DIVERGENT_LANES.value
        elif op == bc.REPEAT:
            pc = code + instruction[bc.AUX]
            thread[bc.STEPS] += instruction[bc.N]
            m[bc.STEPS_LEFT] -= instruction[bc.N]
            if thread[bc.STEPS] > m[bc.THREAD_STEP_LIMIT] or m[bc.STEPS_LEFT] < 0:
                stop = Stop.ENDLESS.value
        elif op == bc.SIGNAL:
            # B has the bits of the header at A that count, and C what they must be.
            is_sound = ints(a)[0] & instruction[bc.B] == instruction[bc.C]
            stop = _signal(m, thread) if is_sound else Stop.BARRIER_HEADER.value
        elif op == bc.WAIT:
            if thread[bc.SIGNALS] == thread[bc.WAITS]:
                stop = Stop.UNPAIRED_BARRIER.value
            elif m[bc.PHASE] < thread[bc.SIGNALS]:
                thread[bc.STATUS], pc = bc.AT_BARRIER, here
            else:
                thread[bc.WAITS] += 1
                m[bc.ORDERED_BELOW] += 1 << STAMP_SHIFT
        elif op == bc.EXCHANGE:
            partner = _thread(m, min(index ^ 1, m[bc.GROUP_SIZE] - 1))
            if partner[bc.STATUS] == bc.AT_EXCHANGE and partner[bc.PC] == here:
                _exchange(m, index, instruction)
                partner[bc.STATUS], partner[bc.PC] = bc.READY, pc
            else:
                thread[bc.STATUS], pc = bc.AT_EXCHANGE, here
        elif op == bc.ELTWISE:
            apply_eltwise(instruction[bc.B], floats(dst), instruction[bc.N], floats(a))
        elif op == bc.CHECK_DIVISOR:
            for lane in range(instruction[bc.N]):
                if words(a)[lane] == 0:
                    stop = Stop.ZERO_DIVISOR.value
        elif op == bc.TRAP:
            stop = Stop.TRAP.value
        else:
            thread[bc.STATUS] = bc.FINISHED
            if thread[bc.SIGNALS] > thread[bc.WAITS]:
                stop = Stop.UNPAIRED_BARRIER.value
    thread[bc.PC] = pc
    return stop


@jitted
def _reset_group(m: Any) -> None:
    for index in range(m[bc.BUFFER_COUNT]):
        buffer = words(m[bc.BUFFERS] + 8 * bc.BUFFER_WORDS * index)
        if buffer[bc.KIND] == bc.SHARED_LOCAL:
            memory, poison = octets(buffer[bc.ADDRESS]), m[bc.POISON]
            for i in range(buffer[bc.SIZE]):
                memory[i] = poison
            for plane in range(3):
                shadow = ints(buffer[bc.SHADOW] + plane * (buffer[bc.SHADOW_BYTES] // 3))
                for i in range((buffer[bc.SIZE] >> buffer[bc.GRANULE_SHIFT]) + 1):
                    shadow[i] = 0
    for index in range(m[bc.GROUP_SIZE]):
        thread = _thread(m, index)
        thread[bc.PC], thread[bc.STATUS] = m[bc.CODE], bc.READY
        thread[bc.SIGNALS] = thread[bc.WAITS] = thread[bc.STEPS] = 0
    m[bc.PHASE] = m[bc.ARRIVED] = 0


@merged
def _run_group(address: int, group: int) -> int:
    m = words(address)
    size, index, idle = m[bc.GROUP_SIZE], 0, 0
    while idle < size:
        thread = _thread(m, index)
        status = thread[bc.STATUS]
        if status == bc.READY or (status == bc.AT_BARRIER and m[bc.PHASE] >= thread[bc.SIGNALS]):
            frame = m[bc.FRAMES] + index * m[bc.FRAME_STRIDE]
            overflow = words(frame + bc.OVERFLOW_SLOT)
            if thread[bc.PC] == m[bc.CODE]:
                words(frame + bc.GROUP_SLOT)[0], words(frame + bc.THREAD_SLOT)[0] = group, index
                overflow[0] = 0
            m[bc.THREAD], idle = group * size + index, 0
            stop = _run_thread(address, index, frame)
            if overflow[0] and not m[bc.OVERFLOW_LINE]:
                m[bc.OVERFLOW_LINE], m[bc.OVERFLOW_THREAD] = overflow[0], m[bc.THREAD]
            if stop:
                return stop
            if index ^ 1 < size and _thread(m, index ^ 1)[bc.STATUS] == bc.READY:
                index ^= 1  # the two threads of a dpasw stay in the cache together
                continue
        idle += 1
        index = 0 if index + 1 == size else index + 1
    for index in range(size):
        thread = _thread(m, index)
        if thread[bc.STATUS] != bc.FINISHED:
            m[bc.THREAD], m[bc.CURRENT_LINE] = group * size + index, ints(thread[bc.PC])[bc.LINE]
            m[bc.FAULT_DETAIL] = thread[bc.STATUS]
            return Stop.DEADLOCK.value
    return 0


def run_launch(address: int) -> int:
    m = words(address)
    for group in range(m[bc.FIRST_GROUP], m[bc.END_GROUP]):
        _reset_group(m)
        m[bc.STEPS_LEFT] -= m[bc.PROGRAM_STEPS] * m[bc.GROUP_SIZE]
        stop = _run_group(address, group)
        if stop:
            return stop
        if m[bc.STEPS_LEFT] < 0:
            return Stop.ENDLESS.value
    return 0
