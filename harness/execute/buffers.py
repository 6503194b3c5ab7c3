"""Between a problem's tensors and the simulator's buffers, for any witness."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpujit.ir.types import Type
from gpujit.problem import Problem
from gpujit.sim import Buffer, Tensor
from harness.reference import numpy_type
from harness.reference.tensors import Array, round_to


def input_buffer(tensor: Tensor, values: Array, size: int = 0) -> Buffer:
    """`size` asks for room after the tensor. `dataclasses.replace` makes it an output that starts so."""
    return Buffer(tensor, tensor.pack(values, size))


def output_shape(problem: Problem, name: str) -> tuple[int, ...]:
    return problem.tensors[name].shape


def reshape_coordinate(
    coordinate: Sequence[int], shape: tuple[int, ...], other: tuple[int, ...]
) -> tuple[int, ...]:
    """The same element in a shape that has dimensions added, split or merged."""
    index = np.ravel_multi_index(tuple(coordinate), shape)
    return tuple(map(int, np.unravel_index(index, other)))


def user_values(values: Array, kind: Type) -> Array:
    """In the problem's type, as they are after any reorder."""
    if values.dtype == numpy_type(kind):
        return values
    floats = values.astype(np.float64 if values.dtype.kind in "iu" else np.float32, copy=False)
    with np.errstate(over="ignore", invalid="ignore"):
        return (round_to(floats, kind) if kind.is_int else floats).astype(numpy_type(kind))
