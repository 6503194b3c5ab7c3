"""Orders in which hardware may finish instructions once a wait is gone, as programs that run in order.

The simulator finishes each instruction at once, so a lost wait changes no value there. Moving the
instruction that was waited for to where it may finish does. This shares no code with the scoreboard check.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gpujit.isa.instruction import Immediate, Instruction, Opcode, Register, TokenUse

_PIPE_DEPTH = 10


def late_orders(
    before: Sequence[Instruction], after: Sequence[Instruction], index: int
) -> Iterator[list[int]]:
    """Permutations of the indices, for the wait that instruction `index` has lost. None crosses a branch."""
    start, stop = _straight_line(after, index)
    old, new = before[index], after[index]
    if old.scoreboard.distance != new.scoreboard.distance:
        for producer in _unawaited_producers(after, start, index):
            yield _moved(len(after), range(producer, producer + 1), index + 1)
        return
    for token in _tokens_named(old):
        takers = [i for i in range(start, index) if after[i].scoreboard[2:] == (token, TokenUse.SET)]
        if not takers:
            continue
        first = last = takers[-1]
        while "Atomic" in after[first - 1].options:
            first -= 1
        # Where only its sources are awaited, it must be over too, as one instruction cannot be in two places.
        later = [i for i in range(last + 1, stop) if token in _tokens_named(after[i])]
        yield _moved(len(after), range(first, last + 1), later[0] if later else stop)


def _straight_line(instructions: Sequence[Instruction], index: int) -> tuple[int, int]:
    borders = {0, len(instructions)}
    for at, instruction in enumerate(instructions):
        if instruction.targets or "EOT" in instruction.options:
            borders.update(instruction.targets, (at, at + 1))
    return max(b for b in borders if b <= index), min(b for b in borders if b > index)


def _tokens_named(instruction: Instruction) -> set[int]:
    tokens = set() if instruction.scoreboard.token is None else {instruction.scoreboard.token}
    if instruction.opcode in (Opcode.SYNC_ALLRD, Opcode.SYNC_ALLWR):
        masks = [source.bits for source in instruction.sources if isinstance(source, Immediate)]
        tokens.update(token for token in range(32) if not masks or masks[0] >> token & 1)
    return tokens


def _unawaited_producers(instructions: Sequence[Instruction], start: int, index: int) -> Iterator[int]:
    """Recent writers of a register that it names, back to the last wait for any distance."""
    named = {source[:2] for source in instructions[index].sources if isinstance(source, Register)}
    for at in reversed(range(max(start, index - _PIPE_DEPTH), index)):
        earlier = instructions[at]
        if earlier.dst and earlier.dst[:2] in named and not (earlier.message or earlier.systolic):
            yield at
        if earlier.scoreboard.distance:
            return


def _moved(count: int, run: range, before: int) -> list[int]:
    return [*range(run.start), *range(run.stop, before), *run, *range(before, count)]
