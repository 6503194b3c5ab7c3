"""Between a problem's tensors and the simulator's buffers, for any witness."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpujit.ir.types import Type
from gpujit.problem import Problem
from gpujit.sim import BaseSimulation, Buffer, Site, Tensor
from gpujit.sim.tensors import Bytes, aligned_zeros
from gpujit.tensor.tags import tag_layout
from harness.reference import numpy_type
from harness.reference.patterns import Pattern, Values
from harness.reference.tensors import Array, round_to


def input_buffer(tensor: Tensor, values: Values) -> Buffer:
    """`dataclasses.replace` makes it an output that starts with these values."""
    if not isinstance(values, Pattern):
        return Buffer(tensor, tensor.pack(values))
    if not values.is_huge:
        return Buffer(tensor, _packed(tensor, values))

    def values_at(coordinates: Array) -> Array:
        return values.at(reshape_coordinates(coordinates, tensor.shape, values.shape).T)

    return Buffer(tensor, None, values_at=values_at)


def _packed(tensor: Tensor, pattern: Pattern) -> Bytes:
    layout = tensor.layout
    dtype = numpy_type(layout.type)
    if layout.packing > 1 or not layout.is_equal_normalized(tag_layout(layout.type, tensor.shape, "axb")):
        return tensor.pack(pattern.images(slice(None), dtype))
    data = aligned_zeros(tensor.size)
    pattern.fill(data.view(dtype))
    return data


def output_shape(problem: Problem, name: str) -> tuple[int, ...]:
    return problem.tensors[name].shape


def reshape_coordinates(coordinates: Array, shape: tuple[int, ...], other: tuple[int, ...]) -> Array:
    """The same elements, one to a row, in a shape that has dimensions added, split or merged."""
    if shape == other:
        return coordinates
    return np.stack(np.unravel_index(np.ravel_multi_index(tuple(coordinates.T), shape), other), axis=1)


def find_writer(
    simulation: BaseSimulation, buffer: str, shape: tuple[int, ...], coordinate: Sequence[int]
) -> Site:
    """Of an element of the tensor in `buffer`, which has `shape` in the problem."""
    (place,) = reshape_coordinates(np.array([coordinate]), shape, simulation.buffers[buffer].tensor.shape)
    return simulation.writer_of(buffer, tuple(place.tolist()))


def user_values(values: Array, kind: Type) -> Array:
    """In the problem's type, as they are after any reorder."""
    if values.dtype == numpy_type(kind):
        return values
    floats = values.astype(np.float64 if values.dtype.kind in "iu" else np.float32, copy=False)
    with np.errstate(over="ignore", invalid="ignore"):
        return (round_to(floats, kind) if kind.is_int else floats).astype(numpy_type(kind))
