"""Activations that fill the whole range of their type, and weights under which their sums stay small.

Channels form units of two or three. At each pixel a unit is lifted to one end of the type or the other,
in fixed proportions, and the unit's weights are in proportions that cancel the lift. So every multiply
meets top bits and full mantissas, and one that is lost, misread or summed in too narrow a type leaves
an error far larger than the output. The weights alone do not cancel, or a zero point would need no
compensation.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import count
from typing import Final

import numpy as np

from harness.reference.draws import Draw, carrier
from harness.reference.patterns import PERIOD, Pattern, repeat
from harness.reference.tensors import Array

PAIR_WEIGHTS: Final = (3, -2)
_PAIR_LIFTS: Final = (2, 3)
_TRIPLE_WEIGHTS: Final = (1, -2, 2)
_TRIPLE_LIFTS: Final = (2, 3, 2)
_LEAST_PIXELS: Final = 100  # before the activations repeat


@dataclass(frozen=True, slots=True)
class Units:
    """For each channel of a group: its unit, and its lift and its weight within that."""

    unit: Array
    lift: Array
    weight: Array

    @staticmethod
    def of(channels: int) -> Units:
        """Partners lie half a group apart, so that a sum is large between them."""
        half = channels // 2
        unit = np.arange(channels) % half
        lift, weight = (np.repeat(np.array(pair, np.int8), half) for pair in (_PAIR_LIFTS, PAIR_WEIGHTS))
        if channels % 2:
            lift, weight = np.resize(lift, channels), np.resize(weight, channels)
            triple = [0, half, channels - 1]
            lift[triple], weight[triple] = _TRIPLE_LIFTS, _TRIPLE_WEIGHTS
        return Units(unit, lift, weight)

    @property
    def count(self) -> int:
        return len(self.unit) // 2

    def weights(self, shape: tuple[int, ...], axis: int, draw: Draw, rng: np.random.Generator) -> Array:
        """`draw` gives one number for each unit, and `axis` is that of the summed channels."""
        of_units = (*shape[:axis], self.count, *shape[axis + 1 :])
        size = math.prod(of_units)
        weights = repeat(draw.cycle(rng, size), size).reshape(of_units).take(self.unit, axis)
        weights *= self.weight.reshape(-1, *[1] * (len(shape) - axis - 1))
        return weights

    def activations(
        self, shape: tuple[int, ...], limits: range, centres: Array, draw: Draw, rng: np.random.Generator
    ) -> Pattern:
        """Each is its channel's centre, plus a lift, plus a small step from `draw`, within `limits`."""
        images, channels, *sides = shape
        pixels = min(images * math.prod(sides), _period(max(PERIOD // channels, _LEAST_PIXELS), shape))
        below = limits[0] - int(centres.min()) - min(draw.choices)
        above = limits[-1] - int(centres.max()) - max(draw.choices)
        lowest = max(math.ceil(below / lift) for lift in _PAIR_LIFTS)
        highest = min(math.floor(above / lift) for lift in _PAIR_LIFTS)
        heights = Draw([lowest, highest]).values(rng, pixels * channels // len(self.unit) * self.count)
        lifts = heights.astype(np.int16).reshape(-1, self.count).take(self.unit, 1) * self.lift
        values = lifts.reshape(pixels, channels) + centres.astype(np.int16)
        steps = draw.values(rng, values.size).reshape(values.shape)
        # A spike points back towards the middle, where there is room for it.
        values += np.where(lifts.reshape(values.shape) > 0, -steps, steps) if draw.spikes else steps
        return Pattern(shape, values.astype(carrier([limits[0], limits[-1]]), copy=False).ravel())


def _period(least: int, shape: tuple[int, ...]) -> int:
    """A prime number of pixels that divides no stride."""
    primes = (n for n in count(least) if all(n % factor for factor in range(2, math.isqrt(n) + 1)))
    return next(prime for prime in primes if math.prod(shape) % prime)
