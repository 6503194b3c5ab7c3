"""The NumPy type that stores each IR type. Building never imports this, to keep start-up short."""

from __future__ import annotations

from typing import Any, Final

import ml_dtypes
import numpy as np

from gpujit.ir.types import Type

_FLOATS: Final = {
    "bf8": ml_dtypes.float8_e5m2,
    "hf8": ml_dtypes.float8_e4m3fn,
    "bf16": ml_dtypes.bfloat16,
    "tf32": np.float32,
}


def numpy_type(type_: Type) -> np.dtype[Any]:
    if type_.bits < 8:
        raise ValueError(f"NumPy cannot store {type_} packed")
    letter = "f" if type_.is_float else "i" if type_.is_signed else "u"
    return np.dtype(_FLOATS.get(type_.kind) or f"{letter}{type_.base.size}")
