"""The checks that only machine code needs. They read the code and run nothing, so they cover every path."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

from gpujit.hw import Arch
from gpujit.ir.interpreter import collector_paused
from gpujit.isa.footprint import SCALAR_REGISTER, Footprint, footprints
from gpujit.isa.kernel import MachineKernel
from gpujit.isa.printer import format_instruction
from gpujit.isa.regions import length_fault, region_fault
from gpujit.isa.scoreboard import Hazard, find_hazard


class Rule(StrEnum):
    REGISTER_COUNT = "register beyond the kernel's count"
    TOKEN_COUNT = "token beyond the kernel's count"
    REGION = "illegal region"
    MESSAGE_LENGTH = "wrong message length"
    SCOREBOARD = "missing wait"


@dataclass(frozen=True, slots=True)
class Violation:
    rule: Rule
    index: int  # of the instruction
    cause: str


@collector_paused()
def find_violation(kernel: MachineKernel, waived: Collection[Rule] = ()) -> Violation | None:
    """The first, single instructions before missing waits. Regions and waits can be `waived`."""
    prints = footprints(kernel)
    if violation := _first_illegal_instruction(kernel, prints, Rule.REGION not in waived):
        return violation
    if Rule.SCOREBOARD not in waived and (hazard := find_hazard(kernel, prints)):
        return Violation(Rule.SCOREBOARD, hazard.index, _describe(hazard, kernel))
    return None


def _first_illegal_instruction(
    kernel: MachineKernel, prints: list[Footprint], checks_regions: bool
) -> Violation | None:
    grf_size, tokens, keeps_lanes = kernel.grf_size, _token_count(kernel), kernel.arch > Arch.XELP
    absent_registers = (1 << SCALAR_REGISTER) - (1 << min(kernel.registers, SCALAR_REGISTER))
    checked = set()
    for index, (instruction, footprint) in enumerate(zip(kernel.instructions, prints, strict=True)):
        if instruction.dst is None or id(footprint) in checked:
            continue
        checked.add(id(footprint))
        if beyond := (footprint.registers_read | footprint.write.registers) & absent_registers:
            reach = f"it reaches r{beyond.bit_length() - 1}, and the kernel has {kernel.registers} registers"
            return Violation(Rule.REGISTER_COUNT, index, reach)
        if (token := instruction.scoreboard.token) and token >= tokens:
            return Violation(Rule.TOKEN_COUNT, index, f"the kernel has {tokens} tokens")
        if instruction.message:
            if cause := length_fault(instruction, instruction.message, grf_size):
                return Violation(Rule.MESSAGE_LENGTH, index, cause)
        elif (
            checks_regions
            and not instruction.systolic
            and (cause := region_fault(instruction, grf_size, keeps_lanes))
        ):
            return Violation(Rule.REGION, index, cause)
    return None


def _token_count(kernel: MachineKernel) -> int:
    if kernel.arch < Arch.XEHPC or (kernel.arch is Arch.XE2 and kernel.registers < 256):
        return 16
    return 32


def _describe(hazard: Hazard, kernel: MachineKernel) -> str:
    number = (hazard.registers & -hazard.registers).bit_length() - 1
    register = "s0" if number == SCALAR_REGISTER else f"r{number}"
    action = "writes" if hazard.is_write else "reads"
    earlier_action = "writing" if hazard.earlier_is_write else "reading"
    earlier = f"instruction {hazard.earlier + 1}, `{format_instruction(kernel.instructions[hazard.earlier])}`"
    return f"it {action} {register} while {earlier}, may still be {earlier_action} it"
