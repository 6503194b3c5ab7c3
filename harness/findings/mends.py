"""Rewrites of machine code that each take out one fault of oneDNN's emitters, and little else."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Final

import numpy as np

from gpujit.arith import div_up
from gpujit.isa.footprint import footprints
from gpujit.isa.instruction import (
    TYPES,
    Condition,
    File,
    Immediate,
    Instruction,
    Opcode,
    Pipe,
    Predicate,
    Register,
    Scoreboard,
)
from gpujit.isa.kernel import MachineKernel
from gpujit.isa.message import Action, Message, Shape, Space
from gpujit.isa.scoreboard import Hazard, block_ends, find_hazard

_TIE_BITS: Final = 0x1FFFF
_DIVISION_STEPS: Final = 3
_WAIT_FOR_ALL: Final = Instruction(Opcode.SYNC_ALLWR, scoreboard=Scoreboard(1, Pipe.ALL))


def _edited(kernel: MachineKernel, edits: Mapping[int, Sequence[Instruction]]) -> MachineKernel:
    """With these instructions in place of the one at each index."""
    code: list[Instruction] = []
    moved = []  # the new index of each instruction, or of the first that replaces it
    for index, step in enumerate(kernel.instructions):
        moved.append(len(code))
        code += edits.get(index, (step,))
    moved.append(len(code))
    retargeted = [step._replace(targets=tuple(moved[target] for target in step.targets)) for step in code]
    return replace(kernel, instructions=tuple(retargeted), entry=moved[kernel.entry], statements=())


def _alone(*steps: Instruction) -> list[Instruction]:
    """Each with a wait on both sides."""
    return [_WAIT_FOR_ALL, *[each for step in steps for each in (step, _WAIT_FOR_ALL)]]


# Rounding


def read_high_halves(kernel: MachineKernel) -> MachineKernel:
    """`planEmulatedHalveFloat` rounds f32 to bf16 in steps. An `and` tests the floats for ties, a `mov` takes
    their high halves, and an `add` under the test's flag rounds those up. The last two can miss the floats.
    """
    code = list(kernel.instructions)
    tested: dict[int, Register] = {}  # by flag
    moves: dict[Register | None, int] = {}  # the latest to each destination
    for index, step in enumerate(kernel.instructions):
        if step.condition:
            tested.pop(step.flag, None)
            if floats := _tested_for_ties(step):
                tested[step.flag] = floats
        elif step.opcode is Opcode.MOV:
            moves[step.dst] = index
        elif step.opcode is Opcode.ADD and step.predicate and step.flag in tested and step.dst in moves:
            floats, halves = tested[step.flag], step.sources[0]
            if isinstance(halves, Register) and halves.type is TYPES["uw"]:
                right = halves._replace(number=floats.number, offset=floats.offset + halves.type.size)
                for at in (moves[step.dst], index):
                    code[at] = code[at]._replace(sources=(right, *code[at].sources[1:]))
    return replace(kernel, instructions=tuple(code))


def _tested_for_ties(step: Instruction) -> Register | None:
    match step.opcode, step.sources:
        case Opcode.AND, (Register(file=File.GRF) as floats, Immediate(bits=bits)) if bits == _TIE_BITS:
            return floats
    return None


def skip_shuffles(kernel: MachineKernel) -> MachineKernel:
    """Only the noise of stochastic rounding is shuffled by `movi`. Without that it is other noise."""
    shuffles = [index for index, step in enumerate(kernel.instructions) if step.opcode is Opcode.MOVI]
    return _edited(kernel, {index: _alone() for index in shuffles})


def clamp_past_nan(kernel: MachineKernel) -> MachineKernel:
    """Stochastic rounding truncates with a predicated `and`, and then clamps with two `sel`s."""
    edits = {}
    for index, step in enumerate(kernel.instructions):
        if step.opcode is not Opcode.AND or not step.predicate:
            continue
        after = range(index + 1, min(index + 5, len(kernel.instructions)))  # waits may lie between
        clamps = [at for at in after if _clamps(kernel.instructions[at], step.dst)]
        if len(clamps) == 2:
            for at, is_beyond in zip(clamps, (Condition.LT, Condition.GT), strict=True):
                edits[at] = _clamp_by_comparing(kernel.instructions[at], is_beyond)
    return _edited(kernel, edits)


def _clamps(step: Instruction, bits: Register | None) -> bool:
    return step.opcode is Opcode.SEL and bits is not None and step.dst == bits._replace(type=TYPES["f"])


def _clamp_by_comparing(clamp: Instruction, is_beyond: Condition) -> list[Instruction]:
    test = clamp._replace(opcode=Opcode.CMP, dst=Register(File.NULL, 0, 0, TYPES["f"]), condition=is_beyond)
    move = clamp._replace(opcode=Opcode.MOV, sources=clamp.sources[1:], condition=None, predicate=Predicate())
    return _alone(test, move)


def divide_exactly(kernel: MachineKernel) -> MachineKernel:
    """In place of each multiplication by the reciprocal of a count, be that a constant or from `math.inv`."""
    edits: dict[int, list[Instruction]] = {}
    inverted: tuple[File, int, int] | None = None  # the place of the latest `math.inv`
    for index, step in enumerate(kernel.instructions):
        if step.dst is None or step.dst.type is not TYPES["f"]:
            continue
        match step.opcode, step.sources:
            case Opcode.MATH_INV, _ if step.lanes == 1:
                inverted = step.dst[:3]
                edits[index] = _alone(step._replace(opcode=Opcode.MOV))
            case Opcode.MUL, (_, Register(File.GRF, vertical=0) as factor) if factor[:3] == inverted:
                edits[index] = _alone(step._replace(opcode=Opcode.MATH_FDIV))
            case Opcode.MUL, (total, Immediate() as constant) if count := _count_behind(constant):
                edits[index] = _alone(step._replace(opcode=Opcode.MATH_FDIV, sources=(total, count)))
    return _edited(kernel, edits)


def _count_behind(reciprocal: Immediate) -> Immediate | None:
    if reciprocal.type is not TYPES["f"] or not 0 < (value := np.uint32(reciprocal.bits).view("f4")) < 1:
        return None
    count = np.rint(1 / value)
    return reciprocal._replace(bits=int(count.view("u4"))) if 1 / count == value else None


def divide_negatives_exactly(kernel: MachineKernel) -> MachineKernel:
    """`eidiv` copies x, multiplies by a reciprocal and shifts. With 2x + 1 and a bit more, it is exact."""
    edits: dict[int, list[Instruction]] = {}
    code = [(index, step) for index, step in enumerate(kernel.instructions) if step.dst is not None]
    for position, (index, step) in enumerate(code):
        following = [later for _, later in code[position + 1 : position + 1 + _DIVISION_STEPS]]
        if step.dst is None or (shift := _shift_of_quotient(step, following)) is None:
            continue
        x, (shift_index, last) = step.dst._replace(vertical=0), code[position + 1 + shift]
        product, bits = last.sources[0], last.sources[-1]
        count = Immediate((bits.bits % 64 if isinstance(bits, Immediate) else 0) + 1, TYPES["ud"])
        doubled = step._replace(opcode=Opcode.ADD, sources=(x, x))
        made_odd = step._replace(opcode=Opcode.ADD, sources=(x, Immediate(1, TYPES["d"])))
        edits[index] = _alone(step, doubled, made_odd)
        edits[shift_index] = _alone(last._replace(opcode=Opcode.ASR, sources=(product, count)))
    return _edited(kernel, edits)


def _shift_of_quotient(copy: Instruction, following: Sequence[Instruction]) -> int | None:
    """Its place in `following`, if only multiplications of the copy by constants come before it."""
    if (copy.opcode, copy.lanes) != (Opcode.MOV, 1) or copy.dst is None or copy.dst.type is not TYPES["d"]:
        return None
    for place, step in enumerate(following):
        match step.opcode, step.sources:
            case Opcode.MUL | Opcode.MACH, (Register() as x, Immediate()) if x[:3] == copy.dst[:3]:
                continue
            case Opcode.ASR, (Register(), Immediate()) if place > 0:
                return place
            case Opcode.MOV, (Register() as product,) if step.dst and product[:3] == step.dst[:3]:
                return place if place > 0 else None  # a shift by 0
        break
    return None


# Waits


def wait_around_pairs(kernel: MachineKernel) -> MachineKernel:
    """nGEN's `DependencyRegion` misses the first two sources of three, if they are two lanes side by side."""
    code = kernel.instructions
    pairs = [index for index, step in enumerate(code) if step.lanes == 2 and len(step.sources) == 3]
    return _edited(kernel, {index: _alone(code[index]) for index in pairs})


def wait_for_earlier_readers(kernel: MachineKernel) -> MachineKernel:
    """Only where a wait is missing for that one reason."""
    while (hazard := find_hazard(kernel, footprints(kernel))) and _is_shadowed(hazard, kernel):
        kernel = _edited(kernel, {hazard.index: (_WAIT_FOR_ALL, kernel.instructions[hazard.index])})
    return kernel


def _is_shadowed(hazard: Hazard, kernel: MachineKernel) -> bool:
    """Whether a write's own basic block has read the register since the reader that it does not wait for."""
    start = max(start for start in block_ends(kernel.instructions) if start <= hazard.index)
    if hazard.earlier_is_write or start <= hazard.earlier < hazard.index:
        return False
    return any(each.registers_read & hazard.registers for each in footprints(kernel)[start : hazard.index])


def meet_after_last_multiply(kernel: MachineKernel) -> MachineKernel:
    """A barrier to end each loop that reads SLM after its inner loop's last barrier."""
    edits, signal = {}, None
    inner_loop_ended = reads_after_it = False
    for index, step in enumerate(kernel.instructions):
        message = step.message
        if message and message.action is Action.BARRIER:
            signal, signal_at, inner_loop_ended, reads_after_it = step, index, False, False
        elif message and message.space is Space.SLM:
            reads_after_it = inner_loop_ended and message.action is Action.LOAD
        elif signal and step.opcode is Opcode.JMPI and step.targets[0] <= signal_at:
            if reads_after_it:
                edits[index] = [*_alone(signal, Instruction(Opcode.SYNC_BAR)), step]
            inner_loop_ended, reads_after_it = True, False
    return _edited(kernel, edits)


# Loads


def _gather(step: Instruction) -> Message | None:
    message = step.message
    return message if message and (message.action, message.shape) == (Action.LOAD, Shape.SCATTERED) else None


def state_filled_registers(kernel: MachineKernel) -> MachineKernel:
    """A gather of fewer than eight qwords states the registers of eight."""
    edits = {}
    for index, step in enumerate(kernel.instructions):
        if (message := _gather(step)) and (message.slot_bytes, message.count) == (8, 1) and step.lanes < 8:
            filled = div_up(step.lanes * message.slot_bytes, kernel.grf_size)
            edits[index] = [step._replace(message=message._replace(result_registers=filled))]
    return _edited(kernel, edits)


def spread_rows_of_bytes(kernel: MachineKernel) -> MachineKernel:
    """A reorder gathers all its rows of bytes before it reads any, and takes them to lie end to end."""
    if kernel.name != "gen_reorder":
        return kernel
    code, prints, edits = kernel.instructions, footprints(kernel), {}
    end = shift = unread = 0  # in registers; `unread` has a bit for each that the rows so far fill
    for index, step in enumerate(code):
        filled, message = prints[index].write.registers, _gather(step)
        if prints[index].registers_read & unread:
            end = shift = unread = 0
        # Only its clearing is left of a gather that is always masked off. Others are cleared just before.
        is_gather = message is not None and message.element_bytes == 1
        if step.dst is None or not (is_gather or (unread and _clears(step))):
            continue
        if not (is_gather and step.predicate and end == filled.bit_length()):
            shift += max(0, end - step.dst.number)
        end, unread = filled.bit_length(), unread | filled << shift
        if shift:
            edits[index] = _alone(step._replace(dst=step.dst._replace(number=step.dst.number + shift)))
    return _edited(kernel, edits)


def _clears(step: Instruction) -> bool:
    match step:
        case Instruction(Opcode.MOV, dst=Register(File.GRF, offset=0) as dst, sources=(Immediate(bits=0),)):
            return dst.type is TYPES["f"]
    return False
