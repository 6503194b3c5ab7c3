"""The rules that one instruction's operands must keep. Hardware that meets a breach computes junk, silently.

They are the region restrictions of Intel's reference manuals that can change a result.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Final, NamedTuple

from gpujit.arith import div_up
from gpujit.isa.instruction import TYPES, File, Immediate, Instruction, Operand, Register
from gpujit.isa.message import Action, Message, Shape

_FLOAT_PIPE_TYPES: Final = (TYPES["hf"], TYPES["f"], TYPES["df"])


class _Layout(NamedTuple):
    fault: str | None = None
    float_places: bytes = b""  # of floats that are no broadcast: the byte of its register for each lane


def region_fault(instruction: Instruction, grf_size: int, keeps_lanes: bool) -> str | None:
    """What is wrong with the regions of an instruction that computes lane by lane.

    After XeLP the float pipe `keeps_lanes`: oneDNN 3.8 and 3.9 breach that, and GPUs got it wrong.
    """
    _, lanes, dst, sources = instruction[:4]
    assert dst is not None
    fault, dst_places = _layout(dst, lanes, grf_size)
    if fault:
        return f"the destination {fault}"
    if lanes > 1 and dst.vertical == 0 and dst.file is File.GRF:
        return "the destination has a stride of 0"
    for number, source in enumerate(sources):
        fault, places = _layout(source, lanes, grf_size)
        if fault:
            return f"src{number} {fault}"
        if keeps_lanes and places and dst_places and places != dst_places and source.type is dst.type:
            return f"src{number} moves floats between lanes, which only a broadcast may"
    return None


@lru_cache(maxsize=1 << 14)
def _layout(operand: Operand, lanes: int, grf_size: int) -> _Layout:
    if isinstance(operand, Immediate) or operand.file is not File.GRF:
        return _Layout()
    return _layout_in_r0(operand._replace(number=0), lanes, grf_size)


@lru_cache(maxsize=1 << 12)
def _layout_in_r0(operand: Register, lanes: int, grf_size: int) -> _Layout:
    offsets = [operand.offset + operand.element(lane) * operand.type.bits // 8 for lane in range(lanes)]
    fault = _operand_fault(operand, offsets, grf_size)
    if operand.type not in _FLOAT_PIPE_TYPES or len(set(offsets)) == 1:
        return _Layout(fault)
    return _Layout(fault, bytes(offset % grf_size for offset in offsets))


def _operand_fault(operand: Register, offsets: list[int], grf_size: int) -> str | None:
    registers = [offset // grf_size for offset in offsets]
    if operand.offset % operand.type.size or operand.offset >= grf_size:
        return f"starts at byte {operand.offset} of its register"
    if operand.width > len(offsets):
        return f"has rows of {operand.width} in an instruction of {len(offsets)} lanes"
    if max(registers) > 1:
        return f"spans {max(registers) + 1} registers, and two is the most"
    if registers[:: operand.width] != registers[operand.width - 1 :: operand.width]:
        return "has a row that crosses into the next register"
    return None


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
