"""Random choices among a few exact values."""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np

from gpujit.ir.types import Type
from harness.reference.patterns import PERIOD
from harness.reference.tensors import Array

LARGEST_AMPLITUDE: Final = 8  # every type of a byte or more holds the integers up to here
_LARGEST_4_BIT_AMPLITUDE: Final = 4
_CARRIERS: Final = {dtype: np.iinfo(dtype) for dtype in (np.int8, np.uint8, np.int16, np.int32)}


class Round(NamedTuple):
    """One set of inputs. A small problem gets several where one cannot show everything."""

    number: int = 0
    loud: str = ""  # an integer input that is to have its top bit set, whatever that does to the output
    spoiling: str = ""  # a single operand that is to make the padding non-zero, likewise
    single_products: bool = False  # each sum will have one term, so no data needs thinning

    def __str__(self) -> str:
        name = f"input set {self.number + 1}"
        return f"{name}, with the top bit set in {self.loud}," if self.loud else name


FIRST_ROUND: Final = Round()


def stream(seed: int, round_: Round, name: str) -> np.random.Generator:
    """One for each tensor, so that dropping an attribute leaves the others as they were."""
    return np.random.default_rng([seed, round_.number, zlib.crc32(name.encode())])


@dataclass(frozen=True, slots=True)
class Draw:
    """Mostly one of `choices`; `rest` where the tensor is thinned, and now and then one of `spikes`."""

    choices: Sequence[float]
    density: float = 1.0
    rest: float = 0
    spikes: Sequence[float] = ()
    spike_rate: float = 0.0

    def cycle(self, rng: np.random.Generator, count: int) -> Array:
        """What a tensor of `count` elements repeats."""
        return self.values(rng, min(count, PERIOD))

    def values(self, rng: np.random.Generator, size: int) -> Array:
        """In the smallest dtype that will do."""
        dtype = carrier([*self.choices, self.rest, *self.spikes[:1], *self.spikes[-1:]])
        values = np.array(self.choices, dtype).take(
            rng.integers(len(self.choices), size=size, dtype=np.uint8)
        )
        if self.density < 1:
            values[rng.random(size, np.float32) >= self.density] = self.rest
        if self.spikes:
            places = rng.integers(size, size=math.ceil(size * self.spike_rate))
            values[places] = [self.spikes[i] for i in rng.integers(len(self.spikes), size=len(places))]
        return values


def carrier(values: Sequence[float]) -> type[np.number]:
    if all(value % 1 == 0 for value in values):
        for dtype, limits in _CARRIERS.items():
            if limits.min <= min(values) and max(values) <= limits.max:
                return dtype
    return np.float32


def around(kind: Type, amplitude: int, centre: int = 0) -> list[int]:
    """The steps of 1 to `amplitude` either way from `centre` that stay within a type."""
    if kind.bits < 8:
        amplitude = min(amplitude, _LARGEST_4_BIT_AMPLITUDE)
    steps = [step for size in range(1, amplitude + 1) for step in (size, -size)]
    if not kind.is_int:
        return steps
    if kind.is_signed and amplitude <= centre <= LARGEST_AMPLITUDE:
        steps += (centre + 1, -centre - 1)  # with no negative value, s8 would pass for u8
    return [step for step in steps if kind.min <= centre + step <= kind.max]


def top_bit_values(kind: Type) -> range:
    """Those that the type of the other sign reads differently. A narrower type changes them too."""
    if not kind.is_signed:
        return range(128, 256)
    return range(-128, 0) if kind.size == 1 else range(-40_100, -40_000)
