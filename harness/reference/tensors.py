"""The tensors of a problem as NumPy arrays: logical dimensions, in any memory order."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpujit.ir.dtypes import float_limits, numpy_type
from gpujit.ir.types import F32, F64, Type
from gpujit.lowering import lower
from gpujit.problem import Problem

Array: TypeAlias = NDArray[Any]
Tensors: TypeAlias = Mapping[str, Array]  # by the name of the kernel's argument


def output_types(problem: Problem) -> dict[str, Type]:
    """The outputs that are checked: all but those that oneDNN leaves to a kernel in OpenCL C."""
    elsewhere = lower(problem).elsewhere
    return {name: kind for name, kind in problem.outputs.items() if name not in elsewhere}


def round_to(values: Array, kind: Type) -> Array:
    """The nearest values of a type, ties to even, in the dtype of `values`. Integers saturate."""
    if kind.is_int:
        rounded: Array = np.rint(values)
        return np.clip(rounded, kind.min, kind.max, out=rounded)
    with np.errstate(over="ignore", invalid="ignore"):
        return values.astype(numpy_type(kind), copy=False).astype(values.dtype, copy=False)


def lowest_value(kind: Type) -> float:
    """What oneDNN's max pooling gives for a window that lies wholly in padding."""
    if kind.is_int:
        return kind.min
    return float(float_limits(F32 if kind is F64 else kind).min)


def channels_last(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An uninitialised array in the memory order that most kernels and the library prefer."""
    return np.moveaxis(np.empty((shape[0], *shape[2:], shape[1]), dtype), -1, 1)


def per_channel(vector: Array, ndims: int) -> Array:
    """Shaped to broadcast along the channels of src or dst."""
    return vector.reshape(1, -1, *[1] * (ndims - 2))
