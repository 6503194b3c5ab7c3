"""The rules that one instruction's operands must keep. Hardware that meets a breach computes junk, silently.

They are the region restrictions of Intel's reference manuals that can change a result.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Final

from gpujit.arith import div_up
from gpujit.hw import Arch
from gpujit.isa.footprint import region_span
from gpujit.isa.instruction import TYPES, File, Instruction, Register
from gpujit.isa.kernel import register_bytes
from gpujit.isa.message import Action, Message, Shape

_FLOAT_PIPE_TYPES: Final = (TYPES["hf"], TYPES["f"], TYPES["df"])


def region_fault(instruction: Instruction, arch: Arch) -> str | None:
    """What is wrong with the regions of an instruction that computes lane by lane."""
    dst, lanes, grf_size = instruction.dst, instruction.lanes, register_bytes(arch)
    assert dst is not None
    if fault := _operand_fault(dst, lanes, grf_size):
        return f"the destination {fault}"
    if dst.file is File.GRF and lanes > 1 and dst.vertical == 0:
        return "the destination has a stride of 0"
    keeps_lanes = arch > Arch.XELP and lanes > 1 and dst.type in _FLOAT_PIPE_TYPES and dst.file is File.GRF
    for number, source in enumerate(instruction.sources):
        if not isinstance(source, Register):
            continue
        if fault := _operand_fault(source, lanes, grf_size):
            return f"src{number} {fault}"
        if keeps_lanes and source.type is dst.type and source.file is File.GRF:
            places = _lane_places(source, lanes, grf_size)
            if places and places != _lane_places(dst, lanes, grf_size):
                return f"src{number} moves floats between lanes, which only a broadcast may"
    return None


@lru_cache(maxsize=1 << 15)
def _operand_fault(operand: Register, lanes: int, grf_size: int) -> str | None:
    if operand.file is not File.GRF:
        return None
    size = operand.type.size
    if operand.offset % size or operand.offset >= grf_size:
        return f"starts at byte {operand.offset} of its register"
    if operand.width > lanes:
        return f"has rows of {operand.width} in an instruction of {lanes} lanes"
    if (count := region_span(operand, lanes, grf_size).registers.bit_count()) > 2:
        return f"spans {count} registers, and two is the most"
    for lane in range(0, lanes, operand.width) if operand.width > 1 else ():
        first, last = (operand.offset + operand.element(i) * size for i in (lane, lane + operand.width - 1))
        if first // grf_size != last // grf_size:
            return "has a row that crosses into the next register"
    return None


@lru_cache(maxsize=1 << 15)
def _lane_places(operand: Register, lanes: int, grf_size: int) -> bytes:
    """The byte of its register at which each lane lies. A broadcast has none."""
    elements = [operand.element(lane) for lane in range(lanes)]
    if not any(elements):
        return b""
    return bytes((operand.offset + element * operand.type.size) % grf_size for element in elements)


def length_fault(instruction: Instruction, message: Message, grf_size: int) -> str | None:
    """Whether a send hands over fewer registers than its message is made of."""
    if message.action in (Action.FENCE, Action.BARRIER, Action.END) or message.shape is Shape.BLOCK_2D:
        return None
    lanes = instruction.lanes if message.shape is Shape.SCATTERED else 1
    address_bytes = message.address_at + lanes * message.address_bytes
    vectors = 2 if message.atomic.endswith("cmpxchg") else message.count
    data_bytes = (vectors - 1) * message.stride + lanes * message.slot_bytes
    parts = [("addresses", address_bytes, message.address_registers)]
    if message.action is Action.LOAD:
        parts.append(("results", data_bytes, message.result_registers))
    elif message.action is not Action.PREFETCH:
        parts.append(("data", data_bytes, message.data_registers))
    for name, size, stated in parts:
        if stated < (needed := div_up(size, grf_size)):
            return f"its {name} take {needed} registers, and it states {stated}"
    return None
