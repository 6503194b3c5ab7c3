"""Faults to plant in the bits of a kernel, one instruction at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Final, TypeAlias

from gpujit.errors import Unimplemented
from gpujit.isa import encoding as enc
from gpujit.isa.decoder import decode
from gpujit.isa.fields import Field, bits
from gpujit.isa.instruction import File, Instruction, Opcode, Pipe, Register, Scoreboard, TokenUse
from gpujit.isa.kernel import BadMachineCode, MachineKernel
from gpujit.isa.message import Action

NOP: Final = 0x60
_MEMORY_ACTIONS: Final = (Action.LOAD, Action.STORE, Action.ATOMIC)


@dataclass(frozen=True)
class Target:
    """The instruction to change."""

    kernel: MachineKernel
    words: list[int]
    index: int
    random: Random

    @property
    def instruction(self) -> Instruction:
        return self.kernel.instructions[self.index]

    def read(self, field: Field) -> int:
        return field.read(self.words[self.index])

    def with_field(self, field: Field, value: int) -> Patch:
        word = self.words[self.index] & ~field.mask
        for low, width in field.pieces:
            word |= value % (1 << width) << low
            value >>= width
        return {self.index: word}

    def nudged(self, field: Field, step: int = 1) -> Patch:
        values = [self.read(field) - step, self.read(field) + step]
        return self.with_field(field, self.random.choice([v for v in values if 0 <= v < 1 << field.width]))

    def decoded(self, patch: Patch) -> Instruction | None:
        try:
            return decode(patch[self.index].to_bytes(enc.INSTRUCTION_BYTES, "little"), self.kernel.arch)[0]
        except (BadMachineCode, Unimplemented):
            return None

    def operand(self, first: int, last: int = 3) -> tuple[Register, enc.OperandFields] | None:
        """One in general registers of an instruction that computes. The destination is number 0."""
        instruction, arch = self.instruction, self.kernel.arch
        if instruction.dst is None or instruction.message:
            return None
        immediates = [not isinstance(source, Register) for source in instruction.sources]
        if len(immediates) == 3:
            form = enc.long_form(arch, instruction.opcode, immediates[0], immediates[2])
        else:
            form = enc.short_form(arch, instruction.opcode, immediates[-1])
        choices = [
            (operand, fields)
            for operand, fields in list(zip((instruction.dst, *instruction.sources), form, strict=True))[
                first : last + 1
            ]
            if isinstance(operand, Register) and operand.file is File.GRF
        ]
        return self.random.choice(choices) if choices else None

    @property
    def moves_memory(self) -> bool:
        return self.instruction.message is not None and self.instruction.message.action in _MEMORY_ACTIONS


Patch: TypeAlias = dict[int, int]  # new words, by index
Mutator: TypeAlias = Callable[[Target], Patch | None]


def source_register(target: Target) -> Patch | None:
    return target.nudged(found[1].number) if (found := target.operand(1)) else None


def destination_register(target: Target) -> Patch | None:
    return target.nudged(found[1].number) if (found := target.operand(0, 0)) else None


def subregister(target: Target) -> Patch | None:
    if (found := target.operand(0)) is None or found[0].macro is not None or target.instruction.systolic:
        return None
    operand, fields = found
    return target.nudged(fields.subregister, max(1, operand.type.size // fields.subregister_unit))


def message_register(target: Target) -> Patch | None:
    if not target.moves_memory:
        return None
    operands = zip((target.instruction.dst, *target.instruction.sources), enc.SEND_OPERANDS, strict=True)
    field = target.random.choice([f for operand, f in operands if operand.file is File.GRF])
    return target.nudged(Field(field.pieces[0]))


def stride(target: Target) -> Patch | None:
    if target.instruction.lanes == 1 or (found := target.operand(0)) is None:
        return None
    _, fields = found
    strides = [f for f in (fields.horizontal, fields.vertical, fields.log_step, fields.is_scalar) if f.width]
    return target.nudged(target.random.choice(strides)) if strides else None


def half_the_lanes(target: Target) -> Patch | None:
    instruction, field = target.instruction, enc.controls(target.kernel.arch).lanes
    if instruction.lanes == 1 or instruction.dst is None or instruction.systolic:
        return None
    return target.with_field(field, target.read(field) - 1)


def drop_predicate(target: Target) -> Patch | None:
    if not target.instruction.predicate or target.instruction.targets:
        return None
    return target.with_field(enc.controls(target.kernel.arch).predicate, 0)


def invert_predicate(target: Target) -> Patch | None:
    return target.nudged(enc.INVERTED) if target.instruction.predicate and target.instruction.dst else None


def other_flag(target: Target) -> Patch | None:
    if not target.instruction.predicate or target.instruction.targets:
        return None
    return target.with_field(enc.controls(target.kernel.arch).flag, target.instruction.flag ^ 1)


def off_by_one_condition(target: Target) -> Patch | None:
    swaps = {3: 4, 4: 3, 5: 6, 6: 5}  # gt and ge, lt and le
    if target.instruction.opcode is not Opcode.CMP or target.read(enc.FUNCTION) not in swaps:
        return None
    return target.with_field(enc.FUNCTION, swaps[target.read(enc.FUNCTION)])


def _flip_in_descriptor(target: Target, classic: range, sendg: range) -> Patch | None:
    if not target.moves_memory:
        return None
    is_classic = target.instruction.opcode is Opcode.SEND
    field, places = (enc.SEND.descriptor, classic) if is_classic else (enc.SENDG.descriptor, sendg)
    return target.with_field(field, target.read(field) ^ bits(target.random.choice(places)).mask)


def message_shape(target: Target) -> Patch | None:
    """The size or number of elements, or their order."""
    return _flip_in_descriptor(target, classic=range(7, 16), sendg=range(7, 14))


def message_length_or_offset(target: Target) -> Patch | None:
    return _flip_in_descriptor(target, classic=range(20, 29), sendg=range(22, 26))


def _with_scoreboard(target: Target, wanted: Scoreboard) -> Patch | None:
    field = enc.controls(target.kernel.arch).scoreboard
    if target.instruction.targets:
        return None
    for code in range(1 << field.width):
        patch = target.with_field(field, code)
        if (decoded := target.decoded(patch)) and decoded.scoreboard == wanted:
            return patch
    return None


def drop_token_wait(target: Target) -> Patch | None:
    scoreboard = target.instruction.scoreboard
    if scoreboard.use is TokenUse.SET:
        return None
    return _with_scoreboard(target, scoreboard._replace(token=None, use=TokenUse.SET))


def wait_for_sources_only(target: Target) -> Patch | None:
    scoreboard = target.instruction.scoreboard
    if target.instruction.opcode is Opcode.SYNC_ALLWR:
        return target.with_field(enc.FUNCTION, 2)
    if scoreboard.use is not TokenUse.DESTINATION:
        return None
    return _with_scoreboard(target, scoreboard._replace(use=TokenUse.SOURCE))


def drop_distance(target: Target) -> Patch | None:
    scoreboard = target.instruction.scoreboard
    if not scoreboard.distance:
        return None
    return _with_scoreboard(target, scoreboard._replace(distance=0, pipe=Pipe.OWN))


def _is_signal(instruction: Instruction) -> bool:
    return instruction.message is not None and instruction.message.action is Action.BARRIER


def drop_barrier(target: Target) -> Patch | None:
    """Both its signal and the wait that follows. Their own waits stay, on a `sync.nop`."""
    instructions = target.kernel.instructions
    if not _is_signal(target.instruction):
        return None
    waits = [i for i in range(target.index, len(instructions)) if instructions[i].opcode is Opcode.SYNC_BAR]
    if not waits:
        return None
    patch = {}
    for index in (target.index, waits[0]):
        distance, pipe, token, use = instructions[index].scoreboard
        kept = Scoreboard(distance, pipe, token if use else None, use)
        words = [1 if i == index else 0 for i in range(index + 1)]  # sync.nop
        patch |= _with_scoreboard(Target(target.kernel, words, index, target.random), kept) or {index: NOP}
    return patch


def drop_barrier_wait(target: Target) -> Patch | None:
    return target.with_field(enc.FUNCTION, 0) if target.instruction.opcode is Opcode.SYNC_BAR else None


MUTATORS: Final[dict[str, tuple[Mutator, ...]]] = {
    "register": (source_register, destination_register, subregister, message_register),
    "region": (stride, half_the_lanes),
    "mask": (drop_predicate, invert_predicate, other_flag, off_by_one_condition),
    "descriptor": (message_shape, message_length_or_offset),
    "wait": (drop_token_wait, wait_for_sources_only, drop_distance),
    "barrier": (drop_barrier, drop_barrier_wait),
}
