"""The NumPy type that stores each IR type. Building never imports this, to keep start-up short."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from gpujit.ir.types import Type

# Imported on demand: registering its types with NumPy takes as long as all the rest of start-up.
_EXTENSION: Final = "ml_dtypes"
_IN_EXTENSION: Final = {
    "bf8": "float8_e5m2",
    "hf8": "float8_e4m3fn",
    "bf16": "bfloat16",
    "f4_e2m1": "float4_e2m1fn",
}
_F32_DIGITS: Final = 24
_F16_IN_F32: Final = ~0x70000000  # all but the three exponent bits that f16 lacks
_F16_REBIAS: Final = np.float32(2.0 ** (127 - 15))
_CHUNK: Final = 2**16  # elements looked up at a time, as NumPy widens the indices first


def numpy_type(type_: Type) -> np.dtype[Any]:
    """A 4-bit float takes the low half of a byte."""
    if type_.kind in _IN_EXTENSION:
        return np.dtype(getattr(import_module(_EXTENSION), _IN_EXTENSION[type_.kind]))
    if type_.bits < 8:
        raise ValueError(f"NumPy cannot store {type_}")
    size = type_.base.size
    if type_.is_float:
        return np.dtype(f"f{size}")
    return np.dtype(f"i{size}" if type_.is_signed else f"u{size}")


def float_limits(type_: Type) -> Any:
    """As `numpy.finfo`."""
    return (import_module(_EXTENSION) if type_.kind in _IN_EXTENSION else np).finfo(numpy_type(type_))


def dropped_bits(type_: Type) -> int:
    """The low bits of an f32 that stochastic rounding to `type_` replaces with noise.

    oneDNN treats an integer type as a float with that many digits, and then rounds to nearest as usual.
    """
    digits = type_.max.bit_length() if type_.is_int else float_limits(type_).nmant + 1
    return max(_F32_DIGITS - int(digits), 0)


def convert_into(target: NDArray[Any], values: NDArray[Any]) -> None:
    """An unsafe cast. NumPy converts narrow floats one by one, and a table is several times faster."""
    is_narrow_float = any(array.itemsize <= 2 and array.dtype.kind not in "iub" for array in (target, values))
    if not is_narrow_float or values.itemsize > 2 or values.dtype == target.dtype:
        np.copyto(target, values, casting="unsafe")
        return
    if target.dtype == np.float32 and _widened_by_shift(target, values):
        return
    table, bits = _table(values.dtype, target.dtype), [a.view(f"u{a.itemsize}") for a in (values, target)]
    modes: Any = [["readonly"], ["writeonly"]]
    with np.nditer(bits, ("external_loop", "buffered", "zerosize_ok"), modes, buffersize=_CHUNK) as parts:
        for indices, converted in parts:
            table.take(indices, out=converted, mode="wrap")


def _widened_by_shift(target: NDArray[np.float32], values: NDArray[Any]) -> bool:
    """Moving the bits is faster still, for bf16 and for f16 that is all finite."""
    if values.itemsize != 2:
        return False
    bits = target.view(np.int32)
    np.copyto(bits, values.view(np.int16))
    if values.dtype != np.float16:
        bits <<= 16
        return True
    bits <<= 13
    bits &= _F16_IN_F32
    target *= _F16_REBIAS
    return bool(target.size == 0 or max(target.max(), -target.min()) <= np.finfo(np.float16).max)


@cache
def _table(source: np.dtype[Any], target: np.dtype[Any]) -> NDArray[Any]:
    every_value = np.arange(256**source.itemsize, dtype=f"u{source.itemsize}").view(source)
    with np.errstate(invalid="ignore", over="ignore"):
        return every_value.astype(target).view(f"u{target.itemsize}")
