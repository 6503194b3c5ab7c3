"""Which thread groups of a huge launch are worth running: those at the places where kernels go wrong."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice, product
from random import Random
from typing import Final

from gpujit.sim import Buffer
from gpujit.sim.machine.bytecode import PAGE_BYTES
from gpujit.sim.sampling import Sampler
from harness.reference.tensors import Array

WRAP: Final = 2**31  # its multiples in bytes include those of 2^32, and of either in elements
_MAX_GROUPS: Final = 400
_RANDOM_GROUPS: Final = 64
_SAMPLE_STEPS: Final = 1 << 27
_SEARCH_STEPS: Final = 1 << 29
_PAGE_STEPS: Final = 8  # what listing a page costs
_TRIES: Final = 12  # for one step nearer


class _SearchSpent(Exception):
    pass


def choose_groups(sampler: Sampler, seed: int) -> list[int]:
    """The first and the last, then as many as are affordable of the telling ones, then some at random."""
    count = sampler.program.group_count
    chosen = {0, count - 1}
    _add_affordable(sampler, chosen, _telling_groups(sampler), share=1)
    _add_affordable(
        sampler, chosen, Random(seed).sample(range(count), min(count, _RANDOM_GROUPS)), share=1 / 4
    )
    return sorted(chosen)


def _add_affordable(sampler: Sampler, chosen: set[int], groups: Iterable[int], share: float) -> None:
    """Until the chosen groups would take more than this share of what a sample may."""
    for group in groups:
        footprints = [sampler.footprint(member) for member in {*chosen, group}]
        size, steps = sum(f.bytes for f in footprints), sum(f.steps for f in footprints)
        if max(size / sampler.max_bytes, steps / _SAMPLE_STEPS, len(chosen) / _MAX_GROUPS) > share:
            return
        chosen.add(group)


def _telling_groups(sampler: Sampler) -> Iterator[int]:
    finder, buffers = _Finder(sampler), sampler.simulation.buffers
    tensors = [name for name in sampler.large if not buffers[name].is_scratch]
    with suppress(_SearchSpent):
        for places in (_last_element, _wraps, _corners):
            for name in tensors:
                yield from (finder.nearest(name, offset) for offset in places(buffers[name]))


def _last_element(buffer: Buffer) -> list[int]:
    """The last group may have nothing to do."""
    return [buffer.tensor.byte_offset(tuple(size - 1 for size in buffer.tensor.shape))]


def _wraps(buffer: Buffer) -> list[int]:
    return [wrap + side for wrap in range(WRAP, buffer.size, WRAP) for side in (-1, 0)]


def _corners(buffer: Buffer) -> list[int]:
    ends = [sorted({0, size - 1}) for size in buffer.tensor.shape]
    return [buffer.tensor.byte_offset(corner) for corner in product(*ends)]


class _Finder:
    """Finds the group that comes nearest to a byte, knowing nothing of how a kernel deals out its work.

    A group's number is made of digits, one for each tiled dimension, in an order of the kernel's choosing.
    The value of each digit's place divides the number of groups. So adding a divisor tends to move the
    addresses by a fixed distance, which is measured once, and the search takes the step that fits best.
    """

    def __init__(self, sampler: Sampler) -> None:
        self.sampler, self.count = sampler, sampler.program.group_count
        small = [n for n in range(1, math.isqrt(self.count) + 1) if self.count % n == 0]
        self.divisors = sorted({*small, *(self.count // n for n in small)} - {self.count})
        self.pages: dict[int, dict[str, Array]] = {}
        self.steps = 0

    def nearest(self, name: str, offset: int) -> int:
        if (origin := self._middle(name, 0)) is None:
            return 0
        middles = {step: self._middle(name, step) for step in self.divisors}
        moves = {step: middle - origin for step, middle in middles.items() if middle and middle > origin}
        gap_of = partial(self._gap, name, offset)
        # The nearest group so far may be at the end of the row before, from where no step leads on.
        found = self._approach(min([*self.pages, self.count - 1], key=gap_of), gap_of, moves)
        return min(found, self._approach(0, gap_of, moves), key=gap_of) if gap_of(found) else found

    def _approach(self, group: int, gap_of: Callable[[int], float], moves: dict[int, int]) -> int:
        while 0 < (gap := gap_of(group)) < math.inf:
            # One long step carries into other digits less often than many short ones.
            steps = sorted(moves, key=lambda step: abs(math.log(gap / moves[step])))
            leaps = (group + step * max(1, int(gap // moves[step])) for step in steps)
            tries = islice((leap for leap in dict.fromkeys(leaps) if leap < self.count), _TRIES)
            if (nearer := next((leap for leap in tries if gap_of(leap) < gap), None)) is None:
                break
            group = nearer
        return group

    def _pages(self, name: str, group: int) -> Array | None:
        if group not in self.pages:
            if self.steps > _SEARCH_STEPS:
                raise _SearchSpent
            footprint = self.sampler.footprint(group)
            self.pages[group] = dict(footprint.pages)
            self.steps += footprint.steps + _PAGE_STEPS * footprint.bytes // PAGE_BYTES
        return self.pages[group].get(name)

    def _middle(self, name: str, group: int) -> int | None:
        pages = self._pages(name, group)
        return None if pages is None else int(pages[len(pages) // 2])

    def _gap(self, name: str, offset: int, group: int) -> float:
        """In bytes, from the group's last page that is not beyond `offset`; 0 if that holds it."""
        pages = self._pages(name, group)
        if pages is None or pages[0] > offset:
            return math.inf
        start = int(pages[pages.searchsorted(offset, side="right") - 1])
        return (offset - start) // PAGE_BYTES * PAGE_BYTES
