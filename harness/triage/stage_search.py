"""Finds the stage at which a kernel goes wrong, simulating as few stages as it can."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

# Whether a stage gives wrong results, or None if it cannot be simulated.
IsWrong: TypeAlias = Callable[[int], bool | None]


def bisect_stages(is_wrong: IsWrong, wrong: int, right: int = -1) -> int:
    """A wrong stage in `right + 1 .. wrong` with no wrong one just before it."""
    suspects = list(range(right + 1, wrong))
    # The builder is behind most faults, but an early stage may only be waiting for a pass that it needs.
    # So start in the middle like any bisection, and not at the first stage.
    while suspects:
        middle = len(suspects) // 2
        verdict = is_wrong(suspects[middle])
        if verdict is None:
            del suspects[middle]
        elif verdict:
            wrong, suspects = suspects[middle], suspects[:middle]
        else:
            suspects = suspects[middle + 1 :]
    return wrong


def first_lasting_fault(is_wrong: IsWrong, last: int, has_time: Callable[[], bool]) -> tuple[int, bool]:
    """The stage from which all are wrong up to `last`, and whether every one of those was simulated.

    Bisection can land on a fault that a later pass repairs, so the stages that it skipped are checked too.
    """
    first = bisect_stages(is_wrong, last)
    for index in range(last - 1, first, -1):
        if not has_time():
            return first, False
        if is_wrong(index) is False:
            return bisect_stages(is_wrong, last, index), True
    return first, True
