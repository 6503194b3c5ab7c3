"""The main inputs of each primitive, as against the operands of its attributes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final, Protocol, TypeAlias

import numpy as np

from gpujit.problem import ConvProblem, DeconvProblem, PoolProblem, Primitive
from harness.reference.draws import Round
from harness.reference.factors import Factors
from harness.reference.patterns import Values
from harness.reference.pooling import pooling_source, taps

_Streams: TypeAlias = Callable[[str], np.random.Generator]


class Sources(Protocol):
    def draw(self, stream: _Streams, operands: Mapping[str, Values], round_: Round) -> dict[str, Values]: ...

    def in_doubt(self) -> Sequence[str]:
        """The tensors that need a loud round of their own."""

    def rivals(self) -> int:
        """Of how many inputs only one shows in an output."""


@dataclass(frozen=True, slots=True)
class _Multiplied:
    problem: ConvProblem | DeconvProblem
    spread: float

    def draw(self, stream: _Streams, operands: Mapping[str, Values], round_: Round) -> dict[str, Values]:
        return Factors(self.problem, self.spread, round_.single_products).draw(stream, operands, round_.loud)

    def in_doubt(self) -> Sequence[str]:
        return Factors(self.problem, self.spread).in_doubt

    def rivals(self) -> int:
        return 1


@dataclass(frozen=True, slots=True)
class _Pooled:
    problem: PoolProblem
    spread: float

    def draw(self, stream: _Streams, operands: Mapping[str, Values], round_: Round) -> dict[str, Values]:
        return {"src": pooling_source(self.problem, self.spread, stream("src"), round_.number)}

    def in_doubt(self) -> Sequence[str]:
        return ()

    def rivals(self) -> int:
        return taps(self.problem) if self.problem.alg == "max" else 1


# Each takes the problem, and the standard deviation that its outputs should have.
SOURCES: Final[dict[Primitive, Callable[[Any, float], Sources]]] = {
    Primitive.CONV: _Multiplied,
    Primitive.CONV_V2: _Multiplied,
    Primitive.DECONV: _Multiplied,
    Primitive.POOL: _Pooled,
}
