"""Deconvolution's three sums, by those of convolution, whose transpose it is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gpujit.problem import Axis
from harness.reference.tensors import Array


class WeightedSums(Protocol):
    """Each fills the tensors that its direction computes."""

    def forward(self, axes: Sequence[Axis], src: Array, wei: Array, dst: Array) -> None: ...

    def backward_data(self, axes: Sequence[Axis], src: Array, wei: Array, dst: Array) -> None: ...

    def backward_weights(
        self, axes: Sequence[Axis], src: Array, wei: Array, bia: Array, dst: Array
    ) -> None: ...


@dataclass(frozen=True, slots=True)
class Transposed:
    convolution: WeightedSums

    def forward(self, axes: Sequence[Axis], src: Array, wei: Array, dst: Array) -> None:
        self.convolution.backward_data(_windows(axes), dst, _swapped(wei, axes).copy(), src)

    def backward_data(self, axes: Sequence[Axis], src: Array, wei: Array, dst: Array) -> None:
        self.convolution.forward(_windows(axes), dst, _swapped(wei, axes).copy(), src)

    def backward_weights(self, axes: Sequence[Axis], src: Array, wei: Array, bia: Array, dst: Array) -> None:
        gradient, sums_of_src = (
            np.empty(_swapped(wei, axes).shape, wei.dtype),
            np.empty(src.shape[1], bia.dtype),
        )
        self.convolution.backward_weights(_windows(axes), dst, gradient, sums_of_src, src)
        wei[...] = _swapped(gradient, axes)
        bia[...] = dst.sum(axis=(0, *range(2, dst.ndim)))


def _windows(axes: Sequence[Axis]) -> list[Axis]:
    return [axis.transposed for axis in axes]


def _swapped(wei: Array, axes: Sequence[Axis]) -> Array:
    """With `oc` and `ic`, which stand just before the kernel's dimensions, in each other's place."""
    return wei.swapaxes(-len(axes) - 2, -len(axes) - 1)
