"""A problem's expected outputs, put together from the operations of the library or of NumPy."""

from __future__ import annotations

import math
import platform
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Final, TypeAlias, TypeVar

import numpy as np

from gpujit.problem import ConvProblem, DeconvProblem, PoolProblem, Primitive, Problem
from harness.errors import InputError, Span
from harness.onednn.binding import LibraryError
from harness.reference.arbiter import NumpyOperations
from harness.reference.attributes import apply_attributes, for_images
from harness.reference.deconvolution import Transposed, WeightedSums
from harness.reference.library import LibraryOperations, installed_library
from harness.reference.patterns import Inputs, Values, images_of, whole
from harness.reference.tensors import Array, channels_last, lowest_value, per_channel

T = TypeVar("T")
_Weighted: TypeAlias = ConvProblem | DeconvProblem

# Images are taken a few at a time, so that the float copies of the inputs stay small.
_BATCH_ELEMENTS: Final = 2**21


@dataclass(frozen=True, slots=True)
class Reference:
    operations: LibraryOperations | NumpyOperations
    threads: int = 1

    @property
    def name(self) -> str:
        """With its version, for reports."""
        return self.operations.name

    def compute(self, problem: Problem, inputs: Inputs) -> dict[str, Array]:
        """The outputs as floats, before they are rounded to their types."""
        with np.errstate(all="ignore"):
            return _COMPUTATIONS[problem.primitive](self, problem, inputs)

    def _convolve(self, problem: ConvProblem, inputs: Inputs) -> dict[str, Array]:
        sums = self.operations
        if isinstance(sums, LibraryOperations):
            sums = sums.fastest_for(problem)
        return self._weighted(sums, problem, inputs)

    def _deconvolve(self, problem: _Weighted, inputs: Inputs) -> dict[str, Array]:
        return self._weighted(Transposed(self.operations), problem, inputs)

    def _weighted(self, sums: WeightedSums, problem: _Weighted, inputs: Inputs) -> dict[str, Array]:
        if problem.direction.is_forward:
            return self._forward(sums, problem, inputs)
        if problem.direction.is_backward_data:
            return self._backward_data(sums, problem, inputs)
        return self._backward_weights(sums, problem, inputs)

    def _each_batch(self, problem: Problem, work: Callable[[slice], T]) -> Iterator[T]:
        """In order. The threads are ours, since a process that has used OpenMP's can no longer fork."""
        if self.threads == 1:
            yield from map(work, _batches(problem))
            return
        with ThreadPoolExecutor(self.threads) as pool:
            yield from pool.map(np.errstate(all="ignore")(work), _batches(problem))

    def _floats(self, activations: Values, images: slice) -> Array:
        return images_of(activations, images, self.operations.dtype)

    def _pool(self, problem: PoolProblem, inputs: Inputs) -> dict[str, Array]:
        dst = channels_last(problem.dst_shape, self.operations.dtype)

        def work(images: slice) -> None:
            self.operations.pool(problem.alg, problem.axes, self._floats(inputs["src"], images), dst[images])
            if problem.alg == "max":
                np.maximum(dst[images], lowest_value(problem.dst_type), out=dst[images])  # for empty windows
            apply_attributes(self.operations, problem, for_images(inputs, images), dst[images])

        list(self._each_batch(problem, work))
        return {"dst": dst}

    def _forward(self, sums: WeightedSums, problem: _Weighted, inputs: Inputs) -> dict[str, Array]:
        dtype = self.operations.dtype
        dst = channels_last(problem.dst_shape, dtype)
        wei: Array = whole(inputs["wei"]).astype(dtype)
        if "wei_zero_points" in inputs:
            wei -= whole(inputs["wei_zero_points"]).item()

        def work(images: slice) -> None:
            src, values = self._floats(inputs["src"], images), dst[images]
            if "src_zero_points" in inputs:  # before padding, so that a padded tap adds nothing
                src -= per_channel(whole(inputs["src_zero_points"]).astype(dtype), src.ndim)
            sums.forward(problem.axes, src, wei, values)
            apply_attributes(self.operations, problem, for_images(inputs, images), values)

        list(self._each_batch(problem, work))
        return {"dst": dst}

    def _backward_data(self, sums: WeightedSums, problem: _Weighted, inputs: Inputs) -> dict[str, Array]:
        src = channels_last(problem.src_shape, self.operations.dtype)
        wei = whole(inputs["wei"]).astype(src.dtype)

        def work(images: slice) -> None:
            sums.backward_data(problem.axes, src[images], wei, self._floats(inputs["dst"], images))

        list(self._each_batch(problem, work))
        return {"src": src}

    def _backward_weights(self, sums: WeightedSums, problem: _Weighted, inputs: Inputs) -> dict[str, Array]:
        dtype = self.operations.dtype
        wei, bia = np.zeros(problem.wei_shape, dtype), np.zeros(problem.oc, dtype)

        def work(images: slice) -> tuple[Array, Array]:
            parts = np.empty_like(wei), np.empty_like(bia)
            src, dst = self._floats(inputs["src"], images), self._floats(inputs["dst"], images)
            sums.backward_weights(problem.axes, src, *parts, dst)
            return parts

        for wei_part, bia_part in self._each_batch(problem, work):
            wei += wei_part
            bia += bia_part
        return {"wei": wei, "bia": bia} if problem.bia_type else {"wei": wei}


_COMPUTATIONS: Final[dict[Primitive, Callable[[Reference, Any, Inputs], dict[str, Array]]]] = {
    Primitive.CONV: Reference._convolve,
    Primitive.CONV_V2: Reference._convolve,
    Primitive.DECONV: Reference._deconvolve,
    Primitive.POOL: Reference._pool,
}
ARBITER: Final = Reference(NumpyOperations())


@cache
def load_reference(libdnnl: str | Path | None = None) -> Reference:
    """The library at this path, or the installed one; NumPy where no wheel of it exists."""
    if libdnnl is None and (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return ARBITER
    try:
        return Reference(LibraryOperations(Path(libdnnl).absolute() if libdnnl else installed_library()))
    except LibraryError as error:
        hint = "--libdnnl takes the path of any oneDNN 3.x built for the CPU; the installed one needs libgomp"
        raise InputError(
            Span(Path(libdnnl or "libdnnl.so"), 1), f"cannot use oneDNN: {error}", hint
        ) from None


def _batches(problem: Problem) -> Iterator[slice]:
    per_image = math.prod(problem.src_shape[1:]) + math.prod(problem.dst_shape[1:])
    # Each batch reorders the weights again, which large ones do not repay.
    weights = sum(math.prod(tensor.shape) for name, tensor in problem.tensors.items() if name == "wei")
    size = max(1, max(_BATCH_ELEMENTS, 8 * weights) // per_image)
    return (slice(start, start + size) for start in range(0, problem.mb, size))
