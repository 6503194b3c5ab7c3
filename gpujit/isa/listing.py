"""A kernel from the assembly in oneDNN's log, whose comments tell the IR statements and the arguments.

`convert_ir_to_ngen` in `codegen.cpp` writes the comments, and nGEN's `InterfaceHandler` lays out the payload.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Final

from gpujit.hw import Arch
from gpujit.ir.interpreter import collector_paused
from gpujit.isa.instruction import Instruction, Opcode, Register
from gpujit.isa.kernel import (
    Argument,
    ArgumentKind,
    BadMachineCode,
    MachineKernel,
    payload_bytes,
    payload_register,
    register_bytes,
)
from gpujit.isa.syntax import parse_instruction, parse_operand

_LABEL: Final = re.compile(r"L(\d+):")
_POINTER: Final = re.compile(r"alloc (\w+)\[0\] -> (r\d+\.\d+:uq)")
_EXTERNAL: Final = re.compile(r"(\w+)\.\w+ = \(nil\) -> (r\d+\.\d+:\w+)")
_SET_BY_PROLOGUE: Final = re.compile(r"(tg_idx|local_id|local_size)\d|\w+_grid_var")
_ANNOTATION: Final = re.compile(r"@\{[^}]*\}")


class BadListing(BadMachineCode):
    def __init__(self, cause: str, line: int) -> None:
        super().__init__(cause, line)
        self.cause = cause
        self.line = line  # an index into the lines given

    def __str__(self) -> str:
        return f"line {self.line + 1} of the assembly: {self.cause}"


@collector_paused()
def read_listing(
    lines: Iterable[str], arch: Arch, *, name: str, simd: int, registers: int, slm_bytes: int
) -> MachineKernel:
    """`lines` come without the log's `[TRACE]`. The keywords are what the kernel's configuration says."""
    instructions: list[Instruction] = []
    statements: list[str] = []
    bindings: list[tuple[int, str]] = []
    labels: dict[int, int] = {}
    branches: dict[int, int] = {}  # the line of each
    statement, number = "", 0
    for number, line in enumerate(map(str.strip, lines)):
        if line.startswith("//"):
            comment = _ANNOTATION.sub("", line[3:]) if "@{" in line else line[3:]
            if " -> " in comment:
                bindings.append((number, comment))
            else:
                statement = comment
        elif line.endswith(":") and (label := _LABEL.fullmatch(line)):
            labels[int(label[1])] = len(instructions)
        elif line:
            try:
                instruction = parse_instruction(line, arch)
            except BadMachineCode as error:
                raise BadListing(str(error), number) from None
            if instruction.targets:
                branches[len(instructions)] = number
            instructions.append(instruction)
            statements.append(statement)

    if not any("EOT" in instruction.options for instruction in reversed(instructions)):
        raise BadListing("the assembly stops before the end of the thread", number)
    for index, number in branches.items():
        branch = instructions[index]
        if missing := set(branch.targets) - labels.keys():
            raise BadListing(f"there is no label L{min(missing)}", number)
        instructions[index] = branch._replace(targets=tuple(labels[label] for label in branch.targets))

    arguments = [Argument(ArgumentKind.LOCAL_SIZE, offset=12, size=12), *_arguments(bindings, arch, simd)]
    if any(instruction.opcode is Opcode.SENDGX for instruction in instructions):
        arguments.insert(0, Argument(ArgumentKind.INDIRECT_DATA, offset=0, size=8))
    return MachineKernel(
        name=name,
        arch=arch,
        instructions=tuple(instructions),
        simd=simd,
        registers=registers,
        slm_bytes=slm_bytes,
        has_barrier=any(instruction.opcode is Opcode.SYNC_BAR for instruction in instructions),
        arguments=tuple(arguments),
        entry=_entry(list(labels.values()), arch),
        inline_bytes=_inline_bytes(arguments, arch),
        payload_register=payload_register(arch, simd),
        statements=tuple(statements),
    )


def _arguments(bindings: list[tuple[int, str]], arch: Arch, simd: int) -> list[Argument]:
    """Those that the kernel uses: no comment tells of the others."""
    arguments = []
    for line, comment in bindings:
        if match := _POINTER.fullmatch(comment):
            kind = ArgumentKind.POINTER
        elif (match := _EXTERNAL.fullmatch(comment)) and not _SET_BY_PROLOGUE.fullmatch(match[1]):
            kind = ArgumentKind.VALUE
        else:
            continue
        try:
            place = parse_operand(match[2])
        except ValueError:
            raise BadListing(f"malformed register '{match[2]}'", line) from None
        assert isinstance(place, Register)
        offset = (place.number - payload_register(arch, simd)) * register_bytes(arch) + place.offset
        if offset < 0:
            raise BadListing(f"{match[1]} lies among the local ids of a SIMD{simd} kernel", line)
        arguments.append(Argument(kind, offset, place.type.size, name=match[1]))
    return sorted(arguments, key=lambda argument: argument.offset)


def _entry(labelled: list[int], arch: Arch) -> int:
    """nGEN's `loadlid` marks a relocation, and then its own end."""
    if arch is Arch.XELP:
        return 0
    if len(labelled) < 2:
        raise BadListing("the prologue lacks its labels", 0)
    return labelled[1]


def _inline_bytes(arguments: list[Argument], arch: Arch) -> int:
    if arch is Arch.XELP:
        return payload_bytes(arguments)
    if arguments[0].kind is ArgumentKind.INDIRECT_DATA:
        return 64
    return 32 if arch is Arch.XEHPG else 0
