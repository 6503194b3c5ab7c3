"""LLVM code that converts vectors between types. Floats round to nearest even."""

from __future__ import annotations

from typing import Final, NamedTuple

from llvmlite import ir

from gpujit.ir.types import Type
from gpujit.sim.machine.vectors import DOUBLE, FLOAT, I16, I32, STORAGE, Emitter, Value, size_of

_F32_INFINITY: Final = 0x7F800000
_F32_NAN: Final = 0x7FC00000
_MAGNITUDE: Final = 0x7FFFFFFF


class SmallFloat(NamedTuple):
    bits: int
    mantissa: int
    bias: int
    overflow: int  # the first pattern past the finite ones: infinity, or for hf8 its only NaN

    @property
    def nan(self) -> int:
        return self.overflow | 1 << self.mantissa - 1


_SMALL_FLOATS: Final = {
    "f16": SmallFloat(16, 10, 15, 0x7C00),
    "bf8": SmallFloat(8, 2, 15, 0x7C),
    "hf8": SmallFloat(8, 3, 7, 0x7F),
}


def convert(e: Emitter, value: Value, src: str, dst: str, native_f16: bool) -> Value:
    """From float to integer saturates, with NaN as 0. From integer to integer wraps."""
    source, target = Type(src), Type(dst)
    if source.is_int and target.is_int:
        extension = "sext" if source.is_signed else "zext"
        return e.cast("trunc" if source.size > target.size else extension, value, STORAGE[dst])
    if source.is_int:
        return e.cast("sitofp" if source.is_signed else "uitofp", value, STORAGE[dst])
    if target.is_int:
        return _saturate(e, value, target)
    if src == "f64":
        return e.cast("fptrunc", value, FLOAT)
    if dst == "f64":
        return e.cast("fpext", value, DOUBLE)
    if src == "bf16":
        return e.cast("bitcast", e.shl(e.cast("zext", value, I32), 16), FLOAT)
    if dst == "bf16":
        bits = e.cast("bitcast", value, I32)
        rounded = e.select(e.test(value, "!=", value), 0x7FC0, _shift_to_nearest(e, bits, 16))
        return e.cast("trunc", rounded, I16)
    if native_f16 and src == "f16":
        return e.cast("fpext", e.cast("bitcast", value, ir.HalfType()), FLOAT)
    if native_f16 and dst == "f16":
        return e.cast("bitcast", e.cast("fptrunc", value, ir.HalfType()), I16)
    if dst == "f32":
        return _expand(e, value, _SMALL_FLOATS[src])
    return e.cast("trunc", _shrink(e, value, _SMALL_FLOATS[dst]), STORAGE[dst])


def _saturate(e: Emitter, value: Value, target: Type) -> Value:
    value = e.call("rint", e.select(e.test(value, "!=", value), 0.0, value))
    value = e.select(e.test(value, "<", float(target.min)), float(target.min), value)
    too_large = e.test(value, ">=", float(target.max + 1))  # unlike the maximum itself, exact as a float
    wide = STORAGE["s64" if target.size == 8 else "s32"]
    whole = e.select(too_large, target.max, e.cast("fptosi", value, wide))
    return e.cast("trunc", whole, STORAGE[target.kind]) if target.size < size_of(wide) else whole


def _shift_to_nearest(e: Emitter, bits: Value, shift: int) -> Value:
    odd = e.and_(e.lshr(bits, shift), 1)
    return e.lshr(e.add(e.add(bits, (1 << shift - 1) - 1), odd), shift)


def _expand(e: Emitter, value: Value, small: SmallFloat) -> Value:
    bits = e.cast("zext", value, I32)
    magnitude = e.and_(bits, (1 << small.bits - 1) - 1)
    normal = e.add(e.shl(magnitude, 23 - small.mantissa), 127 - small.bias << 23)
    subnormal = e.fmul(e.cast("sitofp", magnitude, FLOAT), 2.0 ** (1 - small.bias - small.mantissa))
    result = e.select(e.test(magnitude, "<", 1 << small.mantissa), e.cast("bitcast", subnormal, I32), normal)
    result = e.select(e.test(magnitude, ">=", small.overflow), _F32_NAN, result)
    if small.nan != small.overflow:
        result = e.select(e.test(magnitude, "==", small.overflow), _F32_INFINITY, result)
    return e.cast("bitcast", e.or_(result, e.shl(e.lshr(bits, small.bits - 1), 31)), FLOAT)


def _shrink(e: Emitter, value: Value, small: SmallFloat) -> Value:
    bits = e.cast("bitcast", value, I32)
    magnitude = e.and_(bits, _MAGNITUDE)
    normal = _shift_to_nearest(e, e.sub(magnitude, 127 - small.bias << 23), 23 - small.mantissa)
    units = e.fmul(e.cast("bitcast", magnitude, FLOAT), 2.0 ** (small.bias + small.mantissa - 1))
    subnormal = e.cast("fptosi", e.call("rint", units), I32)
    result = e.select(e.test(magnitude, "<", 128 - small.bias << 23), subnormal, normal)
    result = e.select(
        e.test(magnitude, ">", _F32_INFINITY), small.nan, e.call("smin", result, small.overflow)
    )
    return e.or_(result, e.shl(e.lshr(bits, 31), small.bits - 1))
