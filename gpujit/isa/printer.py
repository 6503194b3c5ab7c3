"""Instructions as text, in nGEN's syntax. A label's number is the index of its instruction."""

from __future__ import annotations

from typing import Final

from gpujit.isa.instruction import (
    DNSCL_FORM,
    DPAS,
    TYPES,
    File,
    Immediate,
    Instruction,
    Opcode,
    Operand,
    Register,
)
from gpujit.isa.message import Message

_TYPE_NAMES: Final = {type_: name for name, type_ in TYPES.items()}


def format_instruction(instruction: Instruction) -> str:
    """`parse_instruction` reads it back."""
    words = [_masks(instruction), _name(instruction), f"({instruction.lanes}|M{instruction.first_lane})"]
    if instruction.condition:
        words.append(f"({instruction.condition}){_flag(instruction)}")
    operands = " ".join(_operands(instruction))
    words.append(f"(sat){operands}" if instruction.saturate else operands)
    words.append(_braces(instruction))
    return " ".join(word for word in words if word)


def _flag(instruction: Instruction) -> str:
    return f"f{instruction.flag // 2}.{instruction.flag % 2}"


def _masks(instruction: Instruction) -> str:
    masks = ["W"] if instruction.no_mask else []
    if predicate := instruction.predicate:
        text = ("~" if predicate.inverted else "") + _flag(instruction)
        if predicate.reduction:
            text += f".{predicate.reduction}"
        if predicate.group:
            text += f"{predicate.group}h"
        masks.append(text)
    return f"({'&'.join(masks)})" if masks else ""


def _name(instruction: Instruction) -> str:
    opcode = instruction.opcode
    if instruction.message:
        return f"{opcode}.{instruction.message.descriptor.unit}"
    if instruction.systolic:
        return f"{opcode}.{instruction.systolic.depth}x{instruction.systolic.repeats}"
    if opcode is Opcode.BFN:
        return f"{opcode}.{instruction.truth_table:#x}"
    return f"{opcode}.{DNSCL_FORM}" if opcode is Opcode.DNSCL else opcode


def _operands(instruction: Instruction) -> list[str]:
    dst, sources = instruction.dst, instruction.sources
    if instruction.targets:
        return [f"L{target}" for target in instruction.targets]
    if dst is None:
        return [_operand(source, "") for source in sources]
    if instruction.message:
        return _send_operands(instruction, instruction.message)
    if instruction.opcode in DPAS:
        return [_operand(operand, "") for operand in (dst, *sources)]
    if len(sources) == 3:
        return [_operand(operand, "<{0.vertical}>") for operand in (dst, *sources)]
    region = "<{0.vertical};{0.width},{0.horizontal}>"
    return [_operand(dst, "<{0.vertical}>"), *(_operand(source, region) for source in sources)]


def _operand(operand: Operand, region: str) -> str:
    type_name = _TYPE_NAMES[operand.type]
    if isinstance(operand, Immediate):
        return f"{operand.bits:#x}:{type_name}"
    if operand.file is File.NULL:
        return f"null:{type_name}"
    name = f"{operand.file}{operand.number}"
    if operand.file is File.INDIRECT:
        place = f"r[a0.{operand.number},{operand.offset}]{region.format(operand)}"
    elif operand.macro is None:
        place = f"{name}.{operand.offset * 8 // operand.type.bits}{region.format(operand)}"
    else:
        place = f"{name}.nomme" if operand.macro == 8 else f"{name}.mme{operand.macro}"
    modifiers = ("-" if operand.negated else "") + ("(abs)" if operand.absolute else "")
    return f"{modifiers}{place}:{type_name}"


def _send_operands(instruction: Instruction, message: Message) -> list[str]:
    dst, addresses, data = (_block(operand) for operand in (instruction.dst, *instruction.sources))
    data += f":{message.data_registers}"
    descriptor = message.descriptor
    if instruction.opcode is Opcode.SEND:
        return [dst, addresses, data, hex(descriptor.extended), hex(descriptor.bits)]
    base = [] if message.base_at is None else [f"s0.{message.base_at}"]
    return [dst, f"{addresses}:{message.address_registers}", data, *base, hex(descriptor.bits)]


def _block(operand: Operand | None) -> str:
    assert isinstance(operand, Register)
    return "null" if operand.file is File.NULL else f"r{operand.number}"


def _braces(instruction: Instruction) -> str:
    distance, pipe, token, use = instruction.scoreboard
    items = []
    if token is not None:
        items.append(f"${token}{use}")
    if distance:
        items.append(f"{pipe}@{distance}")
    items += sorted(instruction.options)
    return f"{{{','.join(items)}}}" if items else ""
