"""Tensors whose every element follows from its coordinates, so that a huge one need not exist."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Final, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from gpujit.ir.dtypes import convert_into
from harness.reference.tensors import Array, channels_last

# Large tensors repeat, which makes filling as fast as copying. No stride is a multiple of this prime.
PERIOD: Final = 131_101


@dataclass(frozen=True, slots=True)
class Pattern:
    """Activations that repeat `cycle` in channels-last order, on top of `base`."""

    shape: tuple[int, ...]
    cycle: Array
    base: Array | None = None  # by image and channel
    is_huge: bool = False  # if so, it may be asked only for some elements

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.cycle.dtype

    def images(self, images: slice, dtype: DTypeLike) -> Array:
        chosen = range(self.shape[0])[images]
        values = channels_last((len(chosen), *self.shape[1:]), dtype)
        self.fill(np.moveaxis(values, 1, -1).reshape(-1), chosen.start)
        return values

    def fill(self, flat: Array, first_image: int = 0) -> None:
        """With whole images, channels last. Only the cycle is converted to the dtype, where that will do."""
        image_size = math.prod(self.shape[1:])
        start = first_image * image_size % len(self.cycle)
        cycle = np.concatenate([self.cycle[start:], self.cycle[:start]])[: len(flat)]
        if self.base is not None:
            values = repeat(cycle, len(flat)).reshape(len(flat) // image_size, -1, self.shape[1])
            values += self.base[first_image : first_image + len(values), np.newaxis]
            convert_into(flat, values.reshape(-1))
            return
        convert_into(flat[: len(cycle)], cycle)
        repeats, rest = divmod(len(flat), len(cycle))
        flat[len(cycle) : len(flat) - rest].reshape(repeats - 1, len(cycle))[:] = flat[: len(cycle)]
        flat[len(flat) - rest :] = flat[:rest]

    def at(self, coordinates: Iterable[Array]) -> Array:
        """One array of indices for each dimension. They broadcast against each other."""
        image, channel, *pixel = coordinates
        place = image
        for index, size in zip(pixel, self.shape[2:], strict=True):
            place = place * size + index
        values: Array = self.cycle[(place * self.shape[1] + channel) % len(self.cycle)]
        return values if self.base is None else values + self.base[image, channel]


Values: TypeAlias = Array | Pattern
Inputs: TypeAlias = Mapping[str, Values]  # by the name of the kernel's argument


def repeat(cycle: Array, count: int) -> Array:
    return cycle if count == len(cycle) else np.resize(cycle, count)


def values_at(values: Values, coordinates: Iterable[Array]) -> Array:
    return values.at(coordinates) if isinstance(values, Pattern) else values[tuple(coordinates)]


def whole(values: Values) -> Array:
    return values.images(slice(None), values.dtype) if isinstance(values, Pattern) else values


def images_of(values: Values, images: slice, dtype: DTypeLike) -> Array:
    """A new array, channels last."""
    if isinstance(values, Pattern):
        return values.images(images, dtype)
    copy = channels_last(values[images].shape, dtype)
    copy[...] = values[images]
    return copy
