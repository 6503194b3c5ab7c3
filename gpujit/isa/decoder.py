"""From the bytes of a kernel to its instructions, by the tables of `encoding.py`.

Kernels repeat words, and nearly all their operands. So a word is cut into parts by masks, and each
distinct part is decoded once.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Final

from gpujit.errors import Unimplemented
from gpujit.hw import Arch
from gpujit.ir.interpreter import collector_paused
from gpujit.isa import encoding as enc
from gpujit.isa.decode_operands import OperandPart, operand_parts
from gpujit.isa.decode_scoreboard import ScoreboardDecoder, scoreboard_decoder
from gpujit.isa.descriptors import Send, decode_send, decode_sendg
from gpujit.isa.encoding import ABSENT, INSTRUCTION_BYTES
from gpujit.isa.instruction import (
    BRANCHES,
    DPAS,
    MATH,
    SENDS,
    SOURCE_COUNTS,
    TYPES,
    Condition,
    File,
    Immediate,
    Instruction,
    Opcode,
    Predicate,
    Systolic,
    block_operand,
    takes_token,
)
from gpujit.isa.kernel import BadMachineCode, register_bytes
from gpujit.isa.message import Descriptor


@collector_paused()
def decode(code: bytes, arch: Arch) -> tuple[Instruction, ...]:
    """Raises `BadMachineCode` or `Unimplemented` at the first instruction that we cannot read."""
    if len(code) % INSTRUCTION_BYTES:
        raise BadMachineCode(f"{len(code)} bytes are not a whole number of instructions")
    decode_word, count = _decoder(arch), len(code) // INSTRUCTION_BYTES
    instructions: list[Instruction] = []
    try:
        for at in range(0, len(code), INSTRUCTION_BYTES):
            instruction = decode_word(code[at : at + INSTRUCTION_BYTES])
            if instruction.targets:
                targets = tuple(len(instructions) + jump for jump in instruction.targets)
                if min(targets) < 0 or max(targets) > count:
                    raise BadMachineCode("a branch out of the kernel")
                instruction = instruction._replace(targets=targets)
            instructions.append(instruction)
    except BadMachineCode as error:
        raise BadMachineCode(f"instruction {len(instructions) + 1}: {error}") from None
    return tuple(instructions)


@cache
def _decoder(arch: Arch) -> Callable[[bytes], Instruction]:
    """The targets that it gives count from the branch."""
    scoreboard_mask = enc.controls(arch).scoreboard.mask
    head_mask = ((1 << 48) - 1 | enc.FUNCTION.mask) & ~scoreboard_mask
    decode_head = lru_cache(maxsize=1 << 13)(partial(_head, arch))

    @lru_cache(maxsize=1 << 13)
    def decode_word(code: bytes) -> Instruction:
        word = int.from_bytes(code, "little")
        head, parts, decode_scoreboard = decode_head(word & head_mask)
        scoreboard, more_options = decode_scoreboard(word & scoreboard_mask)
        operands = [decode_part(word & mask) for mask, decode_part in parts]
        dst = operands.pop(0) if operands else None
        # `_replace` would take as long as all the rest.
        instruction = Instruction(
            head.opcode,
            head.lanes,
            dst,
            tuple(operands),
            head.no_mask,
            head.first_lane,
            head.predicate,
            head.condition,
            head.flag,
            head.saturate,
            scoreboard,
            head.options | more_options if more_options else head.options,
        )
        finish = _FINISHERS.get(head.opcode)
        return finish(instruction, word, arch) if finish else instruction

    return decode_word


# All that does not depend on registers


def _head(arch: Arch, word: int) -> tuple[Instruction, tuple[OperandPart, ...], ScoreboardDecoder]:
    """The instruction without its operands and scoreboard, and how to decode those."""
    opcode, controls = _opcode(word, arch), enc.controls(arch)
    if enc.COMPACTED.read(word):
        raise Unimplemented("compacted instructions")
    if (log_lanes := controls.lanes.read(word)) > 5:
        raise BadMachineCode(f"an execution size of {1 << log_lanes}")
    predicate = _predicate(controls.predicate.read(word), bool(enc.INVERTED.read(word)), arch)
    count = SOURCE_COUNTS.get(opcode, 0)
    first_is_immediate = bool(enc.FIRST_IS_IMMEDIATE.read(word))
    last_is_immediate = bool(enc.LAST_IS_IMMEDIATE.read(word))
    has_long_immediate = count == 1 and first_is_immediate and enc.SRC0_TYPE.read(word) & 3 == 3
    condition = None if has_long_immediate else _condition(opcode, enc.FUNCTION.read(word))
    head = Instruction(
        opcode,
        lanes=1 << log_lanes,
        no_mask=bool(enc.NO_MASK.read(word)),
        first_lane=controls.first_lane.read(word) * controls.lane_unit,
        predicate=predicate,
        condition=condition,
        flag=controls.flag.read(word) if predicate or condition else 0,
        saturate=bool(count and enc.SATURATE.read(word)),
        options=_options(opcode, word, arch),
    )
    parts = operand_parts(arch, opcode, first_is_immediate, last_is_immediate) if count else ()
    types = (enc.DST_TYPE.read(word), enc.SRC0_TYPE.read(word))
    has_doubles = count > 0 and TYPES["df"] in map(enc.REGISTER_TYPES.get, types)
    return head, parts, scoreboard_decoder(arch, opcode, takes_token(opcode, has_doubles, arch))


def _opcode(word: int, arch: Arch) -> Opcode:
    name = enc.look_up(enc.OPCODES, enc.OPCODE.read(word), "instruction")
    if name in enc.FUNCTIONS:
        name += "." + enc.look_up(enc.FUNCTIONS[name], enc.FUNCTION.read(word), f"function of {name}")
    if arch >= Arch.XE3P:
        name = enc.REPLACED_ON_XE3P.get(name, name)
    try:
        return Opcode(name)
    except ValueError:
        raise Unimplemented(f"the instruction {name}") from None


def _predicate(code: int, inverted: bool, arch: Arch) -> Predicate | None:
    if code < 2:
        return Predicate(inverted) if code else None
    reduction = "all" if code % 2 else "any"
    if arch >= Arch.XEHPC or code >= 14:
        return Predicate(inverted, reduction)
    if code < 4:
        raise Unimplemented(f"the predicate {reduction}v")
    return Predicate(inverted, reduction, group=1 << code // 2 - 1)


def _condition(opcode: Opcode, code: int) -> Condition | None:
    if opcode in (Opcode.MATH_INVM, Opcode.MATH_RSQTM):
        return Condition.EARLY_OUT
    has_function = opcode in MATH or opcode is Opcode.SHFL
    if code == 0 or opcode not in SOURCE_COUNTS or has_function or opcode in enc.WITH_CONTROL_BYTE:
        return None
    return enc.look_up(enc.CONDITIONS, code, "condition")


def _options(opcode: Opcode, word: int, arch: Arch) -> frozenset[str]:
    if opcode in (Opcode.SENDG, Opcode.SENDGX):
        fields = {"EOT": enc.SENDG.ends_thread}
    elif opcode is Opcode.SEND:
        fields = {"Atomic": enc.ATOMIC, "Serialize": enc.VARIANT, "EOT": enc.SEND.ends_thread}
    elif arch >= Arch.XEHPC:
        fields = {"Atomic": enc.ATOMIC, "Fwd": enc.VARIANT if opcode in DPAS else ABSENT}
    else:
        fields = {"Atomic": enc.ATOMIC, "AccWrEn": enc.VARIANT if opcode in SOURCE_COUNTS else ABSENT}
    return frozenset(name for name, field in fields.items() if field.read(word))


# Instructions with fields of their own


def _finish_send(instruction: Instruction, word: int, arch: Arch) -> Instruction:
    is_classic = instruction.opcode is Opcode.SEND
    fields = enc.SEND if is_classic else enc.SENDG
    if fields.in_register.read(word):
        raise Unimplemented("a message descriptor in a register")
    codes = [field.read(word) for field in (enc.SEND_OPERANDS if is_classic else enc.SENDG_OPERANDS)]
    if instruction.opcode is Opcode.SENDGX:
        dst, addresses, data = (block_operand(None if code == 511 else code) for code in codes)
    elif any(0 < code < 256 for code in codes):
        raise Unimplemented("a send from or to a special register")
    else:
        dst, addresses, data = (block_operand(code - 256 if code else None) for code in codes)
    send = Send(
        instruction.lanes,
        register_bytes(arch),
        has_result=dst.file is not File.NULL,
        ends_thread="EOT" in instruction.options,
        data_registers=fields.data_registers.read(word),
        address_registers=fields.address_registers.read(word),
        base_at=8 * fields.base.read(word) if fields.has_base.read(word) else None,
    )
    unit = enc.look_up(enc.UNITS, enc.FUNCTION.read(word), "shared function")
    descriptor = Descriptor(unit, fields.descriptor.read(word), fields.extended.read(word) << 11)
    message = (decode_send if is_classic else decode_sendg)(descriptor, send)
    return instruction._replace(dst=dst, sources=(addresses, data), message=message)


def _finish_branch(instruction: Instruction, word: int, _: Arch) -> Instruction:
    if not enc.FIRST_IS_IMMEDIATE.read(word):
        raise Unimplemented("a branch to an address in a register")
    jumps = [field.read_signed(word) for field in enc.JUMPS[: BRANCHES[instruction.opcode]]]
    if any(jump % INSTRUCTION_BYTES for jump in jumps):
        raise BadMachineCode("a branch into the middle of an instruction")
    return instruction._replace(targets=tuple(jump // INSTRUCTION_BYTES for jump in jumps))


def _finish_dpas(instruction: Instruction, word: int, _: Arch) -> Instruction:
    return instruction._replace(systolic=Systolic(1 << enc.DEPTH.read(word), 1 + enc.REPEATS.read(word)))


def _finish_bfn(instruction: Instruction, word: int, _: Arch) -> Instruction:
    return instruction._replace(truth_table=enc.CONTROL_BYTE.read(word))


def _finish_dnscl(instruction: Instruction, word: int, _: Arch) -> Instruction:
    if (control := enc.CONTROL_BYTE.read(word)) != enc.DNSCL_CONTROL:
        raise Unimplemented(f"the instruction dnscl with the control {control:#x}")
    return instruction


def _finish_wait(instruction: Instruction, word: int, _: Arch) -> Instruction:
    """Its immediate is a set of tokens, or the name of a barrier."""
    if not enc.FIRST_IS_IMMEDIATE.read(word):
        return instruction
    return instruction._replace(sources=(Immediate(word >> 96, TYPES["ud"]),))


_FINISHERS: Final[dict[Opcode, Callable[[Instruction, int, Arch], Instruction]]] = {
    **dict.fromkeys(SENDS, _finish_send),
    **dict.fromkeys(BRANCHES, _finish_branch),
    **dict.fromkeys(DPAS, _finish_dpas),
    **dict.fromkeys((Opcode.SYNC_ALLRD, Opcode.SYNC_ALLWR, Opcode.SYNC_BAR), _finish_wait),
    Opcode.BFN: _finish_bfn,
    Opcode.DNSCL: _finish_dnscl,
}
