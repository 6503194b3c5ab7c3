"""Conversions through tables."""

import numpy as np
import pytest

from gpujit.ir.dtypes import convert_into, numpy_type
from gpujit.ir.types import parse_type

NARROW = ["f16", "bf16", "bf8", "hf8"]
PAIRS = [*((a, b) for a in ("s8", "u8", "s16") for b in NARROW), *((a, "f32") for a in NARROW)]


@pytest.mark.parametrize(("source", "target"), PAIRS)
def test_every_value_converts_as_numpy_would_between_any_strides(source, target):
    source, target = (numpy_type(parse_type(name)) for name in (source, target))
    values = (np.arange(3 << 16) % 256**source.itemsize).astype(f"u{source.itemsize}").view(source)
    values, converted = values.reshape(96, -1).T, np.zeros((2048, 192), target)
    convert_into(converted[:, ::2], values)
    with np.errstate(invalid="ignore", over="ignore"):
        assert converted[:, ::2].tobytes() == values.astype(target).tobytes()
    assert not any(converted[:, 1::2].tobytes())


def test_finite_f16_widens_exactly_with_its_subnormals_and_signed_zeros():
    values = np.arange(1 << 16).astype(np.uint16).view(np.float16)
    values = values[np.isfinite(values)]
    convert_into(converted := np.empty(values.shape, np.float32), values)
    assert converted.tobytes() == values.astype(np.float32).tobytes()
