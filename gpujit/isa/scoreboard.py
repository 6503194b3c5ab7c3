"""Finds a register that is used while an earlier instruction may still be at it.

The hardware does not interlock registers. An in-order instruction is known to be over once another has
waited for its distance, or enough others have followed it down its pipe. Any other is over once its
token has been waited for. This follows what may be unfinished along every path through the kernel.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Final, NamedTuple

from gpujit.isa.footprint import SYSTOLIC_UNIT, Footprint
from gpujit.isa.instruction import Immediate, Instruction, Opcode, Pipe, TokenUse
from gpujit.isa.kernel import MachineKernel

# No instruction this far back in its pipe is still running: `timeout` in nGEN's `ngen_auto_swsb.hpp`.
_DEPTHS: Final = {
    Pipe.ALL: 11,
    Pipe.INTEGER: 11,
    Pipe.FLOAT: 11,
    Pipe.SCALAR: 11,
    Pipe.LONG: 15,
    Pipe.MATH: 19,
}
_ALL_PIPES: Final = Pipe.ALL  # looking up a member of an enum is slow
_EVERY_TOKEN: Final = (1 << 32) - 1
_NO_TOKEN: Final = 32  # nothing can wait for its holder
_WAITS_FOR_SETS: Final = (Opcode.SYNC_ALLRD, Opcode.SYNC_ALLWR)
_READING_IN_ORDER: Final = frozenset({SYSTOLIC_UNIT, "ugm", "slm", "dc0", "dc1", "gtwy"})


@dataclass(frozen=True, slots=True)
class Hazard:
    index: int
    earlier: int  # the index of the unfinished instruction
    is_write: bool
    earlier_is_write: bool
    registers: int  # a bit for each that both touch


class _Unfinished(NamedTuple):
    """An instruction at the border of a basic block."""

    at: int  # its index
    distance: int = 0  # in its pipe, if it is in order
    token: int = _NO_TOKEN
    is_reading: bool = True


class _HazardFound(Exception):
    def __init__(self, hazard: Hazard) -> None:
        self.hazard = hazard


def find_hazard(kernel: MachineKernel, prints: list[Footprint]) -> Hazard | None:
    """Each unfinished instruction ends independently of the others, so a block that is entered again
    need only be walked with those that are new to it, and only until they are over."""
    instructions = kernel.instructions
    ends = block_ends(instructions)
    seen: dict[int, set[_Unfinished]] = {}
    arriving: dict[int, set[_Unfinished]] = {0: set()}
    while arriving:
        start = min(arriving)
        is_first_visit = start not in seen
        new = arriving.pop(start) - seen.setdefault(start, set())
        if not (new or is_first_visit):
            continue
        seen[start] |= new
        thread = _Thread(instructions, prints, new)
        try:
            thread.walk(range(start, ends[start]), issuing=is_first_visit)
        except _HazardFound as found:
            return found.hazard
        leaving = thread.unfinished()
        for successor in _successors(instructions[ends[start] - 1], ends[start]):
            if successor < len(instructions):
                arriving.setdefault(successor, set()).update(leaving)
    return None


def block_ends(instructions: tuple[Instruction, ...]) -> dict[int, int]:
    """By the start of each basic block."""
    borders = {0, len(instructions)}
    for index, instruction in enumerate(instructions):
        if instruction.targets or "EOT" in instruction.options:
            borders.update(instruction.targets, (index + 1,))
    return dict(pairwise(sorted(borders)))


def _successors(last: Instruction, following: int) -> tuple[int, ...]:
    """When lanes disagree both sides of a branch run, so only `jmpi` can rule out what follows."""
    if "EOT" in last.options:
        return ()
    if last.opcode is Opcode.JMPI and last.predicate is None:
        return last.targets
    return (following, *last.targets)


def _always_runs(instruction: Instruction) -> bool:
    return instruction.no_mask and instruction.predicate is None


def _taken_token(instruction: Instruction) -> int:
    _, _, token, use = instruction.scoreboard
    return token if token is not None and use is TokenUse.SET else _NO_TOKEN


def _awaited_tokens(instruction: Instruction) -> tuple[int, int]:
    """A bit for each token whose holder has then read its sources, and for each whose holder is over."""
    _, _, token, use = instruction.scoreboard
    sources = results = 0
    # Taking a token waits for its last holder, unless a mask cancels the instruction.
    if token is not None and (use or _always_runs(instruction)):
        sources = 1 << token
        results = 0 if use is TokenUse.SOURCE else sources
    if instruction.opcode in _WAITS_FOR_SETS:
        chosen = next(
            (mask.bits for mask in instruction.sources if isinstance(mask, Immediate)), _EVERY_TOKEN
        )
        sources |= chosen
        if instruction.opcode is Opcode.SYNC_ALLWR:
            results |= chosen
    return sources, results


class _Thread:
    """What is unfinished, within one basic block."""

    def __init__(
        self, instructions: tuple[Instruction, ...], prints: list[Footprint], arriving: Iterable[_Unfinished]
    ) -> None:
        self.instructions, self.prints = instructions, prints
        self.issued = dict.fromkeys(_DEPTHS, 0)
        # Oldest first: its place in the pipe, its index, and the registers that it reads and writes.
        self.queues: dict[Pipe, list[tuple[int, int, int, int]]] = {}
        self.holders: dict[int, dict[int, bool]] = {}  # by token: each index, and whether it is still reading
        self.chain: list[int] = []  # `Atomic` instructions, which share the token of the one that follows
        # Of the holders of tokens. These may name too many registers, until `_check_tokens` looks closer.
        self.being_read = self.being_written = 0
        for index, distance, token, is_reading in sorted(arriving, key=lambda entry: -entry.distance):
            footprint = prints[index]
            if footprint.pipe:
                entry = (-distance, index, footprint.registers_read, footprint.write.registers)
                self.queues.setdefault(footprint.pipe, []).append(entry)
            else:
                self._hold(token, index, is_reading or self.holders.get(token, {}).get(index, False))

    def unfinished(self) -> list[_Unfinished]:
        entries = [_Unfinished(index) for index in self.chain]
        for pipe, queue in self.queues.items():
            entries += [_Unfinished(index, self.issued[pipe] - place) for place, index, _, _ in queue]
        for token, holders in self.holders.items():
            entries += [_Unfinished(index, 0, token, is_reading) for index, is_reading in holders.items()]
        return entries

    def walk(self, indices: range, *, issuing: bool) -> None:
        """Without `issuing`, the instructions only wait and use registers: none becomes unfinished."""
        queues, issued = self.queues, self.issued
        for index in indices:
            instruction = self.instructions[index]
            _, write, reads, pipe, unit = self.prints[index]
            distance, awaited_pipe, token, _ = instruction.scoreboard
            if distance:
                self._wait_for_distance(awaited_pipe, pipe, distance)
            if token is not None or (instruction.dst is None and self.holders):
                self._wait_for_tokens(instruction)

            writes = write.registers
            touched = reads | writes
            if touched & self.being_written or writes & self.being_read:
                self._check_tokens(index)
            for other_pipe, queue in queues.items():
                # A pipe reads and writes in order, so only its results can come too late for itself.
                needed, spoiled = (reads, 0) if other_pipe is pipe else (touched, writes)
                for _, earlier, earlier_reads, earlier_writes in queue:
                    if earlier_writes & needed or earlier_reads & spoiled:
                        self._check(index, earlier, is_reading=True)

            if pipe:
                place = issued[pipe]
                issued[pipe] = place + 1
                if issuing:
                    queues.setdefault(pipe, []).append((place, index, reads, writes))
                if pipe in queues and place + 1 - queues[pipe][0][0] >= _DEPTHS[pipe]:
                    self._retire(pipe, _DEPTHS[pipe])
            elif unit and issuing:
                self._issue(index, instruction)
            if not (issuing or queues or self.holders):
                return

    def _retire(self, pipe: Pipe, distance: int) -> None:
        queue, last_over = self.queues[pipe], self.issued[pipe] - distance
        if queue[-1][0] <= last_over:
            del self.queues[pipe]
            return
        while queue[0][0] <= last_over:
            del queue[0]

    def _wait_for_distance(self, awaited: Pipe, own: Pipe | None, distance: int) -> None:
        if awaited is _ALL_PIPES or _ALL_PIPES in self.queues:  # XeLP has only that one
            for pipe in list(self.queues):
                self._retire(pipe, distance)
        elif (chosen := awaited or own) in self.queues:
            self._retire(chosen, distance)

    def _wait_for_tokens(self, instruction: Instruction) -> None:
        sources, results = _awaited_tokens(instruction)
        while sources:
            token = sources.bit_length() - 1
            sources ^= 1 << token
            if token in self.holders:
                self._release(token, sources_only=not results >> token & 1)

    def _release(self, token: int, *, sources_only: bool) -> None:
        holders = self.holders.pop(token)
        if sources_only and (writers := [index for index in holders if self.prints[index].write.registers]):
            self.holders[token] = dict.fromkeys(writers, False)

    def _issue(self, index: int, instruction: Instruction) -> None:
        self.chain.append(index)
        token = _taken_token(instruction)
        if token != _NO_TOKEN or "Atomic" not in instruction.options:
            for member in self.chain:
                self._hold(token, member, is_reading=True)
            self.chain.clear()

    def _hold(self, token: int, index: int, is_reading: bool) -> None:
        self.holders.setdefault(token, {})[index] = is_reading
        self.being_read |= self.prints[index].registers_read
        self.being_written |= self.prints[index].write.registers

    def _check_tokens(self, index: int) -> None:
        footprint = self.prints[index]
        writes = footprint.write.registers
        touched = footprint.registers_read | writes
        being_read = being_written = 0
        for holders in self.holders.values():
            for earlier, is_reading in holders.items():
                _, write, reads, _, _ = self.prints[earlier]
                being_written |= write.registers
                if is_reading:
                    being_read |= reads
                if write.registers & touched or (is_reading and reads & writes):
                    self._check(index, earlier, is_reading)
        self.being_read, self.being_written = being_read, being_written

    def _check(self, index: int, earlier: int, is_reading: bool) -> None:
        """To the byte, where the two share a register."""
        now, before = self.prints[index], self.prints[earlier]
        for span in now.reads:
            if span.overlaps(before.write):
                raise _HazardFound(
                    Hazard(index, earlier, False, True, span.registers & before.write.registers)
                )
        if now.pipe and now.pipe is before.pipe:
            return
        write = now.write
        if write.overlaps(before.write):
            raise _HazardFound(Hazard(index, earlier, True, True, write.registers & before.write.registers))
        if not is_reading or (now.unit == before.unit and now.unit in _READING_IN_ORDER):
            return
        for span in before.reads:
            if span.overlaps(write) and self._may_be_reading(earlier, index):
                raise _HazardFound(Hazard(index, earlier, True, False, write.registers & span.registers))

    def _may_be_reading(self, earlier: int, index: int) -> bool:
        """Not if every path waits for a later instruction of its unit. Few kernels rely on that."""
        unit = self.prints[earlier].unit
        if unit not in _READING_IN_ORDER:
            return True
        fewest: dict[int, int] = {}  # the tokens that stand for `earlier` at an instruction, on all paths
        paths = [(earlier + 1, 1 << _taken_token(self.instructions[earlier]))]
        while paths:
            at, tokens = paths.pop()
            if at == len(self.instructions) or _awaited_tokens(self.instructions[at])[0] & tokens:
                continue
            if at == index:
                return True
            if at in fewest and not fewest[at] & ~tokens:
                continue
            tokens = fewest[at] = fewest.get(at, tokens) & tokens
            instruction = self.instructions[at]
            if self.prints[at].unit == unit:
                tokens |= 1 << _taken_token(instruction)
            paths += [(successor, tokens) for successor in _successors(instruction, at + 1)]
        return False
