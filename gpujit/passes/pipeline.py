"""A pipeline is a sequence of steps; running it gives the IR after each."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Final, TypeAlias

from gpujit.errors import PassError
from gpujit.ir.context import Context
from gpujit.ir.stmt import Stmt
from gpujit.kernel import Stage

Pass: TypeAlias = Callable[[Stmt, Context], Stmt]

_stopwatches: Final[list[dict[str, float]]] = []


@dataclass(frozen=True, slots=True)
class Step:
    name: str  # as oneDNN's log has it
    run: Pass
    when: bool = True

    def __call__(self, body: Stmt, context: Context) -> Stmt:
        start = time.process_time() if _stopwatches else 0.0
        try:
            return self.run(body, context)
        except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise PassError(self.name, body, f"{type(error).__name__}: {error}") from error
        finally:
            for seconds in _stopwatches:
                seconds[self.name] = seconds.get(self.name, 0.0) + time.process_time() - start


def run_pipeline(steps: Iterable[Step], body: Stmt, context: Context) -> tuple[Stage, ...]:
    stages = []
    for step in steps:
        if step.when:
            body = step(body, context)
            stages.append(Stage(step.name, body))
    return tuple(stages)


# CPython keeps frames in 16 KB chunks, and maps and unmaps one whenever a call crosses an edge, which a
# deep traversal can do for every statement. Declaring a 1 MB frame gets a chunk with as much to spare.
run_pipeline.__code__ = run_pipeline.__code__.replace(co_stacksize=1 << 17)


@contextmanager
def timed_passes() -> Iterator[dict[str, float]]:
    """Add up, by name, the processor seconds of each step that runs inside the block."""
    _stopwatches.append({})
    try:
        yield _stopwatches[-1]
    finally:
        _stopwatches.pop()
