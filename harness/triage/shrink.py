"""Reduces a failing case while it fails in the same way. It knows nothing of kernels: an oracle does."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Final, TypeAlias

from harness.trials.knobs import Knob, shape_knobs, size_of, tiling_knobs
from harness.trials.traits import simplifications, traits_of
from harness.trials.variant import Variant

_MAX_HINTS: Final = 4
_CHEAP_FLOPS: Final = 30_000_000  # below this, building a kernel costs more than running it


class Outcome(Enum):
    SAME = auto()  # it fails in the same way
    PASSES = auto()
    OTHER = auto()
    NO_ANSWER = auto()  # it has no kernel, or is no step forward


# Also returns the case with the tiling that was used for it.
Oracle: TypeAlias = Callable[[Variant], tuple[Outcome, Variant]]
Knobs: TypeAlias = Callable[[Variant], Iterator[Knob]]


@dataclass(frozen=True, slots=True)
class Shrunk:
    smallest: Variant
    passing: Variant | None  # the nearest that passes
    change: str  # from the smallest to that one; empty if they are several steps apart
    needs: frozenset[str]  # the traits that it was seen not to fail without
    tried: int
    is_minimal: bool  # no single step keeps the failure; False if the budget ran out first


class _OutOfTime(Exception):
    pass


def shrink(
    start: Variant,
    oracle: Oracle,
    seconds: float,
    traits_only: bool = False,
    hints: Sequence[frozenset[str]] = (),
) -> Shrunk:
    """`traits_only` finds out what the failure needs, and lowers no more numbers than makes that cheap.

    `hints` are the needs of other failures. If one is this failure's too, it saves most of the steps.
    """
    shrinker = _Shrinker(start, oracle, time.monotonic() + seconds)
    try:
        shrinker.free_loops()
        shrinker.make_cheap()
        shrinker.follow(hints)
        shrinker.until_stuck(shrinker.drop_traits)
        if not traits_only:
            shrinker.until_stuck(shrinker.lower_shape, shrinker.drop_traits)
            shrinker.until_stuck(shrinker.lower_tiling, shrinker.lower_shape, shrinker.drop_traits)
    except _OutOfTime:
        return shrinker.result(is_minimal=False)
    return shrinker.result(is_minimal=True)


class _Shrinker:
    def __init__(self, start: Variant, oracle: Oracle, deadline: float) -> None:
        self.best, self.oracle, self.deadline = start, oracle, deadline
        self.known: dict[Variant, tuple[Outcome, Variant]] = {}
        self.keeps_loops = True
        self.needs: set[str] = set()
        self.neighbours: dict[Variant, str] = {}  # of the best case, that pass

    def result(self, is_minimal: bool) -> Shrunk:
        earlier = [built for outcome, built in self.known.values() if outcome is Outcome.PASSES]
        passing = max(self.neighbours, key=size_of, default=None) or min(earlier, key=size_of, default=None)
        change = self.neighbours.get(passing, "") if passing else ""
        needs = traits_of(self.best) & self.needs
        return Shrunk(self.best, passing, change, needs, len(self.known), is_minimal)

    def until_stuck(self, *passes: Callable[[], None]) -> None:
        before = None
        while before != self.best:
            before = self.best
            for run in passes:
                run()

    def free_loops(self) -> None:
        """Loops that outlast a smaller shape can fail for that alone, so keep them only if they matter."""
        if "l" in self.best.settings:
            self.keeps_loops = self._ask(self.best.without("l"))[0] is not Outcome.SAME

    def make_cheap(self) -> None:
        self._lower_each(shape_knobs, lambda: self.best.problem.flops > _CHEAP_FLOPS)

    def follow(self, hints: Sequence[frozenset[str]]) -> None:
        for hint in [hint for hint in hints if hint <= traits_of(self.best)][:_MAX_HINTS]:
            if self._try(_stripped_to(self.best, hint), "") is Outcome.SAME:
                break
        self.neighbours.clear()  # none is a single step away

    def drop_traits(self) -> None:
        index = 0
        while index < len(options := list(simplifications(self.best))):
            trait, simpler = options[index]
            # A tiling that suited the old types or direction may hide a fault that the tiler's choice shows.
            for candidate in (simpler, simpler.untiled()):
                if (outcome := self._try(candidate, f"without {trait}")) is Outcome.SAME:
                    break
                if outcome is not Outcome.NO_ANSWER:
                    self.needs.add(trait)
            else:
                index += 1

    def lower_shape(self) -> None:
        self._lower_each(shape_knobs)

    def lower_tiling(self) -> None:
        self._try(self.best.untiled(), "with our tiler's choice")
        self._lower_each(tiling_knobs)

    def _lower_each(self, knobs: Knobs, is_wanted: Callable[[], bool] = lambda: True) -> None:
        for position, name in enumerate([knob.name for knob in knobs(self.best)]):
            # A step can rename a shape's knobs, or take away a tiling's.
            current = list(knobs(self.best))
            matches = [knob for knob in current if knob.name == name] or current[position : position + 1]
            if matches and is_wanted():
                self._lower(matches[0])

    def _lower(self, knob: Knob) -> None:
        """Climb from the least value, where trials are cheapest, then close the gap by bisection."""

        def fails_at(value: int) -> bool:
            return self._try(knob.turned(value), f"with {knob.name} {value}") is Outcome.SAME

        low, high = knob.least - 1, knob.value
        for value in _ladder(knob.least, high):
            if fails_at(value):
                high = value
                break
            low = value
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if fails_at(middle) else (middle, high)

    def _try(self, candidate: Variant, change: str) -> Outcome:
        """SAME only if it is now the best. Many faults depend on the tiling, so keep all of it that fits."""
        if (checked := candidate.checked()) is None or checked == self.best:
            return Outcome.NO_ANSWER
        choices = [checked.untiled()]
        if "l" in checked.settings:
            choices.insert(0, checked.without("l"))
        if self.keeps_loops or "l" not in checked.settings:
            choices.insert(0, checked)
        for variant in choices:
            outcome, built = self._ask(variant)
            if outcome is not Outcome.NO_ANSWER:
                break
        if outcome is Outcome.PASSES:
            self.neighbours.setdefault(built, change if variant == choices[0] else f"{change}, tiled anew")
        if outcome is not Outcome.SAME:
            return outcome
        if size_of(built) >= size_of(self.best):
            return Outcome.NO_ANSWER
        self.best = built
        self.neighbours.clear()
        return Outcome.SAME

    def _ask(self, variant: Variant) -> tuple[Outcome, Variant]:
        if variant not in self.known:
            if time.monotonic() > self.deadline:
                raise _OutOfTime
            self.known[variant] = self.oracle(variant)
        return self.known[variant]


def _stripped_to(variant: Variant, kept: frozenset[str]) -> Variant:
    """With as few traits as it can have beside `kept`."""
    size = size_of(variant)
    for trait, step in simplifications(variant):
        simpler = None if trait in kept else step.checked()
        if simpler and size_of(simpler) < size and kept <= traits_of(simpler):
            return _stripped_to(simpler, kept)
    return variant


def _ladder(least: int, below: int) -> list[int]:
    """Layouts and tiles come in powers of two, so a fault tends to start at one or just past it."""
    rungs = {least, *((1 << shift) + extra for shift in range(below.bit_length()) for extra in (0, 1))}
    return sorted(rung for rung in rungs if least <= rung < below)
