"""Seeded inputs on which every correct kernel gives the same result, in whatever order it sums.

Values are small integers and never zero, so that each product counts. Their size is chosen to
suit the output type. A few are much larger, to show a value read or summed in too narrow a type.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Final

import numpy as np

from gpujit.ir.types import F16, F32, F64, S32, U8, Type
from gpujit.problem import (
    BinaryPostOp,
    ConvProblem,
    EltwisePostOp,
    PoolProblem,
    PreluPostOp,
    Problem,
    Quantization,
    SumPostOp,
)
from harness.reference.tensors import Array, numpy_type, output_types

# Large tensors repeat, which makes filling as fast as copying. No stride is a multiple of this prime.
_PERIOD: Final = 131_101
_LARGEST_AMPLITUDE: Final = 8  # every type holds the integers up to here
# How widely outputs should spread, so that they fill the type yet a difference of one still shows.
_SPREAD: Final = {"f16": 256, "bf16": 64, "s8": 40, "u8": 80, "hf8": 12, "bf8": 6}
_WIDE_SPREAD: Final = 2**14
_CURVE_SPREAD: Final = 8  # beyond this most activations are flat or straight
_EXACT_F16_SPREAD: Final = 64
_POOL_RANGE: Final = {"f16": 1024, "bf16": 256, "s8": 128, "u8": 128, "hf8": 16, "bf8": 8}


@dataclass(frozen=True, slots=True)
class _Values:
    """`centre` plus or minus 1 to `amplitude`, as far as the type allows."""

    type: Type
    amplitude: int
    centre: int = 0  # the zero point
    density: float = 1.0  # the others equal the centre
    spikes: Sequence[float] = ()
    spike_rate: float = 0.0

    @property
    def offsets(self) -> list[int]:
        steps = [step for size in range(1, self.amplitude + 1) for step in (size, -size)]
        if not self.type.is_int:
            return steps
        if self.type.is_signed and self.amplitude <= self.centre <= _LARGEST_AMPLITUDE:
            # With no negative value, s8 would pass for u8.
            steps += (self.centre + 1, -self.centre - 1)
        return [step for step in steps if self.type.min <= self.centre + step <= self.type.max]

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        choices = self.centre + np.array(self.offsets)
        extremes = [choices.min(), choices.max(), *self.spikes[-1:]]
        carrier = next(
            (t for t in (np.int8, np.uint8, np.int16, np.int32) if _holds(t, extremes)), np.float32
        )
        size = min(count, _PERIOD)
        values = choices.astype(carrier)[rng.integers(len(choices), size=size, dtype=np.uint8)]
        if self.density < 1:
            values[rng.random(size, np.float32) >= self.density] = self.centre
        if self.spikes:
            places = rng.integers(size, size=math.ceil(size * self.spike_rate))
            values[places] = rng.choice(self.spikes, len(places))
        return _repeat(values, count)


def _holds(carrier: type[np.integer], values: list[float]) -> bool:
    return all(value % 1 == 0 and np.iinfo(carrier).min <= value <= np.iinfo(carrier).max for value in values)


def _repeat(values: Array, count: int) -> Array:
    return values if count == len(values) else np.resize(values, count)


def make_inputs(problem: Problem, seed: int = 0) -> dict[str, Array]:
    """Every input, by the name of the kernel's argument, in its logical shape.

    The arrays hold values, in some small dtype; all are exact in the tensor's own type.
    """
    filler = _Filler(problem, seed)
    if isinstance(problem, PoolProblem):
        filler.pooling_source(problem)
    else:
        filler.quantization(problem)
        filler.convolution(problem)
    filler.post_op_operands()
    if problem.attrs.stochastic:
        filler.tensors["sround_seed"] = filler.rng("sround_seed").integers(2**31, size=1, dtype=np.int32)
    return filler.tensors


class _Filler:
    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem, self.seed = problem, seed
        self.tensors: dict[str, Array] = {}

    def rng(self, name: str) -> np.random.Generator:
        """One stream for each tensor, so that dropping an attribute leaves the others as they were."""
        return np.random.default_rng([self.seed, zlib.crc32(name.encode())])

    def fill(self, name: str, shape: tuple[int, ...], values: _Values) -> None:
        flat = values.draw(self.rng(name), math.prod(shape))
        self.tensors[name] = flat.reshape(shape) if name in ("wei", "bia") else _as_activations(flat, shape)

    def quantization(self, problem: ConvProblem) -> None:
        for tensor, channels in (("src", problem.ic), ("wei", problem.oc), ("dst", problem.oc)):
            for name, dtype in ((f"{tensor}_scales", np.float32), (f"{tensor}_zero_points", np.int32)):
                given: Quantization | None = getattr(problem.attrs, name)
                if given is None:
                    continue
                if not given.mask:
                    # A narrow scale type cannot hold every value that the user may name.
                    value = np.array([given.value]).astype(
                        numpy_type(given.type) if given.type.is_float else dtype
                    )
                    self.tensors[name] = value.astype(dtype)
                    continue
                if dtype is np.float32:
                    choices = [1, 2, 4] if tensor == "dst" else [0.25, 0.5, 1]
                else:
                    choices = [1, 2, 3] if given.type is U8 else [-2, -1, 1, 2, 3]
                self.tensors[name] = self.rng(name).choice(np.array(choices, dtype), channels)

    def convolution(self, problem: ConvProblem) -> None:
        first, second, terms = _factors(problem)
        a, b = _choose_factor_values(problem, first, second, terms)
        self.fill(first, getattr(problem, f"{first}_shape"), a)
        self.fill(second, getattr(problem, f"{second}_shape"), b)
        if problem.bia_type and problem.direction.is_forward:
            amplitude = 2 if _has_curve(problem) else _LARGEST_AMPLITUDE
            self.fill("bia", (problem.oc,), _Values(problem.bia_type, amplitude))

    def pooling_source(self, problem: PoolProblem) -> None:
        half = min(_POOL_RANGE.get(kind.kind, 2**14) for kind in (problem.src_type, problem.dst_type)) // 2
        if problem.alg != "max" and not problem.src_type.is_int:
            half = min(half, 16)  # an average is inexact, and a post-op must not magnify that
        if problem.attrs.post_ops:
            half = min(half, 4 if _has_curve(problem) else 16)
        count = math.prod(problem.src_shape)
        carrier = np.uint8 if problem.src_type is U8 else np.int8 if half <= 64 else np.int16
        drawn = self.rng("src").integers(2 * half, size=min(count, _PERIOD), dtype=carrier)
        src = _as_activations(_repeat(drawn, count), problem.src_shape)
        # Whole planes are negative, mixed or positive: a maximum that starts from 0 shows only in the first.
        bases = np.array([0, half, 256 - 2 * half] if problem.src_type is U8 else [-2 * half, -half, 0])
        planes = np.add.outer(np.arange(problem.mb), np.arange(problem.ic)) + (problem.ic * problem.mb < 3)
        src += bases.astype(carrier)[planes % 3].reshape(*planes.shape, *[1] * len(problem.axes))
        self.tensors["src"] = src

    def post_op_operands(self) -> None:
        problem = self.problem
        for index, op in enumerate(problem.attrs.post_ops):
            if isinstance(op, SumPostOp) and "dst" not in self.tensors:
                self.old_destination(op.type or problem.dst_type)
            elif isinstance(op, BinaryPostOp | PreluPostOp):
                shape = tuple(size if op.mask >> dim & 1 else 1 for dim, size in enumerate(problem.dst_shape))
                name = f"{'binary' if isinstance(op, BinaryPostOp) else 'prelu'}_rhs_{index}"
                choices = np.array(_operand_choices(op, math.prod(shape) == 1), np.float32)
                drawn = self.rng(name).choice(choices, min(math.prod(shape), _PERIOD))
                self.tensors[name] = _as_activations(_repeat(drawn, math.prod(shape)), shape)

    def old_destination(self, read_as: Type) -> None:
        values = _Values(read_as, _LARGEST_AMPLITUDE)
        if read_as is U8:
            values = replace(values, spikes=range(128, 161), spike_rate=1 / 16)
        self.fill("dst", self.problem.dst_shape, values)
        if read_as is not self.problem.dst_type:
            bits = self.tensors["dst"].astype(numpy_type(read_as))
            self.tensors["dst"] = bits.view(numpy_type(self.problem.dst_type))


def _as_activations(flat: Array, shape: tuple[int, ...]) -> Array:
    return np.moveaxis(flat.reshape(shape[0], *shape[2:], shape[1]), -1, 1)


def _operand_choices(op: BinaryPostOp | PreluPostOp, single: bool) -> list[float]:
    """Values that keep the result exact. A single one must not flatten the whole output."""
    if isinstance(op, PreluPostOp):
        return [-2, -0.5, 0.25, 0.5, 2]
    choices: list[float]
    if op.alg in ("mul", "div"):
        choices = [2] if single else [-2, -1, 0.5, 1, 2]
    elif op.alg in ("add", "sub"):
        choices = [1, 1.5, 2, 3] if single else [-8, -5, -3, -1.5, -1, 0.5, 1, 2, 4, 7]
    else:
        choices = [3] if single and op.alg == "min" else [-2, 1] if single else [-4, -2, -1, 1, 2, 3, 6]
    if op.type is U8:
        return [v for v in choices if v > 0 and v % 1 == 0] + ([] if single else [128])
    return [v for v in choices if op.type.is_float or v % 1 == 0]


def _has_curve(problem: Problem) -> bool:
    """Whether a post-op is of interest only near zero."""
    straight = ("relu", "relu_dst", "abs", "linear", "round")
    return any(isinstance(op, EltwisePostOp) and op.alg not in straight for op in problem.attrs.post_ops)


def _factors(problem: ConvProblem) -> tuple[str, str, int]:
    """The two tensors that are multiplied, and about how many products one output sums."""
    if problem.direction.is_backward_weights:
        return "src", "dst", problem.mb * math.prod(min(axis.output, axis.input) for axis in problem.axes)
    if problem.direction.is_backward_data:
        taps = math.prod(min(-(-axis.kernel // axis.stride), axis.output) for axis in problem.axes)
        return "dst", "wei", problem.oc // problem.groups * taps
    taps = math.prod(min(axis.kernel, axis.input) for axis in problem.axes)
    return "src", "wei", problem.ic // problem.groups * taps


def _wanted_spread(problem: ConvProblem) -> float:
    """Of the sums, before scales and post-ops."""
    attrs, output = problem.attrs, next(iter(output_types(problem).values()))
    gain = _typical(attrs.src_scales, 0.5) * _typical(attrs.wei_scales, 0.5)
    spread: float = _SPREAD.get(output.kind, _WIDE_SPREAD)
    overall = gain / _typical(attrs.dst_scales, 2)
    spread /= overall if output.is_int else max(overall, 1)
    if _has_curve(problem):
        spread = min(spread, _CURVE_SPREAD / gain)
    return min(spread, _EXACT_F16_SPREAD if attrs.acc_mode in ("any", "f16") else _WIDE_SPREAD)


def _typical(scales: Quantization | None, of_channels: float) -> float:
    if scales is None:
        return 1
    return of_channels if scales.mask else min(max(scales.value, 2**-20), 2**20)


def _choose_factor_values(
    problem: ConvProblem, first: str, second: str, terms: int
) -> tuple[_Values, _Values]:
    wanted = _wanted_spread(problem)
    for amplitude in range(_LARGEST_AMPLITUDE, 1, -1):
        a, b = (_centred(problem, name, amplitude) for name in (first, second))
        drift = terms * abs(np.mean(a.offsets) * np.mean(b.offsets))  # only if both are unsigned
        noise = math.sqrt(terms * np.mean(np.square(a.offsets)) * np.mean(np.square(b.offsets)))
        if drift + noise <= wanted:
            break
    # Zeros hide more faults than some saturation does, so thin the data only as a last resort.
    density = min(1, (4 * wanted / noise) ** 2, 1.5 * wanted / drift if drift else 1)
    a = replace(a, density=max(density, min(1, 4 / terms)))
    # About one output in eight meets a spike.
    rate = min(1 / (8 * terms), 1 / 32)
    a = replace(a, spikes=_spikes(problem, a.type), spike_rate=rate)
    return a, replace(b, spikes=_spikes(problem, U8), spike_rate=rate) if b.type is U8 else b


def _centred(problem: ConvProblem, name: str, amplitude: int) -> _Values:
    kind: Type = getattr(problem, f"{name}_type")
    zero_point: Quantization | None = getattr(problem.attrs, f"{name}_zero_points")
    if zero_point is None or not kind.is_int:
        return _Values(kind, amplitude)
    return _Values(kind, amplitude, min(max(int(zero_point.value), kind.min), kind.max))


def _spikes(problem: ConvProblem, kind: Type) -> Sequence[float]:
    """Values that the next narrower type would change: s8 for u8, tf32 for f32, an f16 sum for f16."""
    attrs, output = problem.attrs, next(iter(output_types(problem).values()))
    if output.is_float and output.bits == 8:
        return range(0)  # they would overflow
    if kind is U8:
        return range(128, 256)
    if attrs.fpmath != "strict" or attrs.acc_mode not in ("strict", "f32"):
        return range(0)
    if kind is F16 and output in (F16, F32):
        # A curve is flat far from zero, so there the same eleven bits stand for a number below 2.
        return [n / 1024 for n in range(1025, 2048, 2)] if _has_curve(problem) else range(1025, 2048, 2)
    if _has_curve(problem):
        return range(0)
    return range(2049, 4096, 2) if kind in (F32, F64) and output in (F32, F64, S32) else range(0)
