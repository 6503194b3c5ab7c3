"""The checks that only machine code needs. They read the code and run nothing, so they cover every path."""

from __future__ import annotations

from enum import StrEnum
from typing import NamedTuple

from gpujit.hw import Arch
from gpujit.isa.footprint import SCALAR_REGISTER, Footprint, footprints
from gpujit.isa.instruction import Instruction
from gpujit.isa.kernel import MachineKernel
from gpujit.isa.printer import format_instruction
from gpujit.isa.regions import length_fault, region_fault
from gpujit.isa.scoreboard import Hazard, find_hazard


class Rule(StrEnum):
    REGISTER_COUNT = "register beyond the kernel's count"
    REGION = "illegal region"
    MESSAGE_LENGTH = "wrong message length"
    SCOREBOARD = "missing wait"


class Violation(NamedTuple):
    rule: Rule
    index: int  # of the instruction
    text: str  # names the kernel, the instruction and the cause, and the IR statement if a listing gave it


def find_violation(kernel: MachineKernel) -> Violation | None:
    """The first, with the faults of single instructions before missing waits."""
    prints = footprints(kernel)
    checked = set()
    for index, (instruction, footprint) in enumerate(zip(kernel.instructions, prints, strict=True)):
        if id(footprint) not in checked:
            checked.add(id(footprint))
            if fault := _own_fault(kernel, instruction, footprint):
                return _violation(kernel, index, *fault)
    if hazard := find_hazard(kernel, prints):
        return _violation(kernel, hazard.index, Rule.SCOREBOARD, _describe(hazard, kernel))
    return None


def _own_fault(
    kernel: MachineKernel, instruction: Instruction, footprint: Footprint
) -> tuple[Rule, str] | None:
    if instruction.dst is None:
        return None
    touched = footprint.registers_read | footprint.write.registers
    if (
        touched >> kernel.registers
        and (count := (touched % (1 << SCALAR_REGISTER)).bit_length()) > kernel.registers
    ):
        return (
            Rule.REGISTER_COUNT,
            f"it reaches r{count - 1}, and the kernel has {kernel.registers} registers",
        )
    if (token := instruction.scoreboard.token) and token >= (tokens := _token_count(kernel)):
        return Rule.SCOREBOARD, f"it uses ${token}, and the kernel has {tokens} tokens"
    if instruction.message:
        cause = length_fault(instruction, instruction.message, kernel.grf_size)
        return (Rule.MESSAGE_LENGTH, cause) if cause else None
    cause = None if instruction.systolic else region_fault(instruction, kernel.arch)
    return (Rule.REGION, cause) if cause else None


def _token_count(kernel: MachineKernel) -> int:
    if kernel.arch < Arch.XEHPC or (kernel.arch is Arch.XE2 and kernel.registers < 256):
        return 16
    return 32


def _describe(hazard: Hazard, kernel: MachineKernel) -> str:
    number = (hazard.registers & -hazard.registers).bit_length() - 1
    register = "s0" if number == SCALAR_REGISTER else f"r{number}"
    action = "writes" if hazard.is_write else "reads"
    earlier_action = "writing" if hazard.earlier_is_write else "reading"
    earlier = _cite(kernel, hazard.earlier)
    return f"it {action} {register} while {earlier}, may still be {earlier_action} it"


def _cite(kernel: MachineKernel, index: int) -> str:
    return f"instruction {index}, `{format_instruction(kernel.instructions[index])}`"


def _violation(kernel: MachineKernel, index: int, rule: Rule, cause: str) -> Violation:
    text = f"{rule} in {kernel.name}, {_cite(kernel, index)}: {cause}"
    if kernel.statements and kernel.statements[index]:
        text += f"; in `{kernel.statements[index]}`"
    return Violation(rule, index, text)
