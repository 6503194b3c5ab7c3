"""Tensors whose every element follows from its coordinates, so that a huge one need not exist."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Final, TypeAlias

import numpy as np

from harness.reference.tensors import Array

# Large tensors repeat, which makes filling as fast as copying. No stride is a multiple of this prime.
PERIOD: Final = 131_101


@dataclass(frozen=True, slots=True)
class Pattern:
    """Activations that repeat `cycle` in channels-last order, on top of `base`."""

    shape: tuple[int, ...]
    cycle: Array
    base: Array = field(default_factory=lambda: np.zeros((1, 1), np.uint8))  # by image and channel, or 1

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def whole(self) -> Array:
        images, channels, *pixels = self.shape
        values = repeat(self.cycle, math.prod(self.shape)).reshape(images, -1, channels)
        if self.base.any():
            values = values + self.base[:, np.newaxis]
        return np.moveaxis(values.reshape(images, *pixels, channels), -1, 1)

    def at(self, coordinates: Iterable[Array]) -> Array:
        """One array of indices for each dimension. They broadcast against each other."""
        image, channel, *pixel = coordinates
        place = image
        for index, size in zip(pixel, self.shape[2:], strict=True):
            place = place * size + index
        values: Array = self.cycle[(place * self.shape[1] + channel) % len(self.cycle)]
        if self.base.any():
            values = values + np.broadcast_to(self.base, self.shape[:2])[image, channel]
        return values


Values: TypeAlias = Array | Pattern
Inputs: TypeAlias = Mapping[str, Values]  # by the name of the kernel's argument


def repeat(cycle: Array, count: int) -> Array:
    return cycle if count == len(cycle) else np.resize(cycle, count)


def values_at(values: Values, coordinates: Iterable[Array]) -> Array:
    return values.at(coordinates) if isinstance(values, Pattern) else values[tuple(coordinates)]


def whole(values: Values) -> Array:
    return values.whole() if isinstance(values, Pattern) else values
