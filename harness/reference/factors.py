"""The values of the two tensors that a convolution multiplies.

They are small integers, or those times a power of two, and never zero, so that each product counts and
the sum is exact in any order. Large values, which show an operand of the wrong type or sign, come in
two ways: as `lifts` that the weights cancel, or where nothing can cancel them as rare spikes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Final

import numpy as np

from gpujit.ir.dtypes import float_limits
from gpujit.ir.types import BF16, F16, F32, F64, S8, Type
from gpujit.problem import Quantization, TensorSpec, WeightedProblem
from harness.reference.draws import LARGEST_AMPLITUDE, Draw, around, top_bit_values
from harness.reference.lifts import PAIR_WEIGHTS, Units
from harness.reference.patterns import Pattern, Values, repeat, whole

# The spread of sums up to which an output type still shows a difference of about one.
_PRECISE_SPREAD: Final = {"f16": 256, "bf16": 64, "hf8": 12, "bf8": 6, "f4_e2m1": 2}
_AMPLITUDES: Final = (LARGEST_AMPLITUDE, 6, 4, 3, 2)
_EXACT_SPREAD: Final = 2**14
_EXACT_F16_SPREAD: Final = 64
_NARROW_SPREAD: Final = 256  # attributes that want less leave no room for large values
_FINEST_STEP: Final = 2**-5  # a finer one would meet more near ties, where approximations differ
# Up to here a float holds every integer, and the next narrower type does not.
_FLOAT_REACH: Final = {BF16: 255, F16: 2047, F32: 4095, F64: 4095}
_MAX_LIFTED_TERMS: Final = 2**14  # more lifted floats might sum to 2^24 before they cancel
_MAX_LIFTED_CHANNELS: Final = 2**16  # their cycle is many pixels long, and has to be held
_MAX_LIFTED_CENTRE: Final = 64  # beyond the type's range for activations, either side of zero for weights


@dataclass(frozen=True)
class Factors:
    """Of one problem. `spread` is the standard deviation that its sums should have."""

    problem: WeightedProblem
    spread: float
    single_products: bool = False

    @cached_property
    def names(self) -> tuple[str, str]:
        first, second = (name for name in ("src", "dst", "wei") if name not in self.problem.outputs)
        return first, second

    @cached_property
    def terms(self) -> int:
        """About how many products one output sums."""
        problem, windows = self.problem, self.problem.windows
        if self.single_products:
            return 1
        if problem.direction.is_backward_weights:
            return problem.mb * math.prod(min(axis.output, axis.input) for axis in windows)
        if problem.direction.is_forward != problem.is_transposed:
            taps = [min(axis.kernel, axis.input) for axis in windows]
        else:
            taps = [min(-(-axis.kernel // axis.stride), axis.output) for axis in windows]
        return self._summed_channels * math.prod(taps)

    @cached_property
    def in_doubt(self) -> list[str]:
        """The integer factors of which a multiply might meet no value with the top bit set."""
        if self._can_lift:
            return ["wei"] if self._lacks_top_bits("wei") else []
        return [] if self._has_room else [name for name in self.names if self._lacks_top_bits(name)]

    def draw(
        self, stream: Callable[[str], np.random.Generator], operands: Mapping[str, Values], loud: str
    ) -> dict[str, Values]:
        if self._can_lift and loud not in self.names:
            return self._lifted(stream, operands)
        drawn: dict[str, Values] = {}
        for name, draw in zip(self.names, self._spiked(loud), strict=True):
            shape = self._tensors[name].shape
            cycle = draw.cycle(stream(name), math.prod(shape))
            drawn[name] = (
                repeat(cycle, math.prod(shape)).reshape(shape) if name == "wei" else Pattern(shape, cycle)
            )
        return drawn

    def _type(self, name: str) -> Type:
        return self._tensors[name].type

    @cached_property
    def _tensors(self) -> dict[str, TensorSpec]:
        return self.problem.tensors

    @cached_property
    def _output(self) -> Type:
        return next(iter(self.problem.outputs.values()))

    @cached_property
    def _summed_channels(self) -> int:
        problem = self.problem
        return (problem.ic if problem.direction.is_forward else problem.oc) // problem.groups

    def _zero_point(self, name: str) -> int:
        given: Quantization | None = getattr(self.problem.attrs, f"{name}_zero_points")
        return int(given.value) if given and self._type(name).is_int else 0

    def _centre(self, name: str) -> int:
        kind, zero_point = self._type(name), self._zero_point(name)
        return min(max(zero_point, kind.min), kind.max) if kind.is_int else 0

    def _lacks_top_bits(self, name: str) -> bool:
        kind, centre = self._type(name), self._centre(name)
        return kind.is_int and (centre > LARGEST_AMPLITUDE if kind.is_signed else centre < 128)

    @cached_property
    def _has_room(self) -> bool:
        """Whether the output shows small errors beside very large sums."""
        return self._output.bits >= 32 and self.spread >= _EXACT_SPREAD

    @cached_property
    def _can_lift(self) -> bool:
        first, second = map(self._type, self.names)
        if self.names[1] != "wei" or self._summed_channels == 1:
            return False
        if self._summed_channels * self.problem.groups > _MAX_LIFTED_CHANNELS:
            return False
        if first.is_int:
            return second is S8 and abs(self._zero_point("wei")) <= _MAX_LIFTED_CENTRE
        return self._is_strict and second in _FLOAT_REACH and self.terms <= _MAX_LIFTED_TERMS

    @cached_property
    def _is_strict(self) -> bool:
        """Whether the first factor is a float that may be neither read nor summed in a narrower type."""
        attrs, kind = self.problem.attrs, self._type(self.names[0])
        return kind in _FLOAT_REACH and attrs.fpmath == "strict" and attrs.acc_mode in ("strict", "f32")

    @cached_property
    def _finest_step(self) -> float:
        kind = self._type(self.names[1])
        return 1 if kind.is_int else max(_FINEST_STEP, float(float_limits(kind).smallest_normal))

    def _sizes(
        self, steps_of: Callable[[int], tuple[list[int], list[int]]], least_amplitude: int = 2
    ) -> tuple[int, float, float]:
        """The amplitude of both factors, the density of the first and the step of the second."""
        wanted = min(_PRECISE_SPREAD.get(self._output.kind, _EXACT_SPREAD), self.spread / self._finest_step)
        if self.problem.attrs.acc_mode in ("any", "f16"):
            wanted = min(wanted, _EXACT_F16_SPREAD)
        if self.spread < _NARROW_SPREAD:
            wanted = min(wanted, _NARROW_SPREAD)
        terms = self.terms
        for amplitude in (*_AMPLITUDES, least_amplitude):
            a, b = steps_of(amplitude)
            drift = terms * abs(sum(a) * sum(b)) / (len(a) * len(b))  # only if both are unsigned
            noise = math.sqrt(terms * _mean_square(a) * _mean_square(b))
            if drift + noise <= wanted:
                break
        # Zeros hide more faults than some saturation does, so thin the data only as a last resort.
        density = min(1, (3 * wanted / noise) ** 2, 1.5 * wanted / drift if drift else 1)
        density = max(density, min(1, 4 / terms))
        step = 2.0 ** round(math.log2(self.spread / (noise * math.sqrt(density))))
        return amplitude, density, min(max(step, self._finest_step), 1)

    def _spiked(self, loud: str) -> tuple[Draw, Draw]:
        def steps_of(amplitude: int) -> tuple[list[int], list[int]]:
            a, b = (around(self._type(name), amplitude, self._centre(name)) for name in self.names)
            return a, b

        amplitude, density, step = self._sizes(steps_of)
        (first, second), (a, b) = self.names, steps_of(amplitude)
        centre = self._centre(first)
        first_draw = Draw([centre + size for size in a], density, centre)
        second_draw = Draw([self._centre(second) + size * step for size in b])
        if not self._type(first).is_int:
            return self._with_long_mantissas(first_draw), second_draw
        return self._with_top_bits(first, first_draw, loud), self._with_top_bits(second, second_draw, loud)

    def _with_top_bits(self, name: str, draw: Draw, loud: str) -> Draw:
        if not self._lacks_top_bits(name):
            return draw
        per_output = 8 if name == loud or self._has_room else 1 / 4
        return replace(
            draw, spikes=top_bit_values(self._type(name)), spike_rate=min(per_output / self.terms, 1 / 2)
        )

    def _with_long_mantissas(self, draw: Draw) -> Draw:
        """Spikes that the next narrower type would change, as an operand or as the sum."""
        if not self._is_strict or self._output.bits <= 8:
            return draw
        reach = _FLOAT_REACH[self._type(self.names[0])]
        spikes: Sequence[float] = range(reach // 2 + 2, reach + 1, 2)
        if self.spread < _NARROW_SPREAD:
            if reach > _FLOAT_REACH[F16] or self._can_lift:
                return draw
            spikes = [2 * spike / (reach + 1) for spike in spikes]  # the same bits, in a number below 2
        rate = min(1 / (8 * self.terms), 1 / 32)  # about one output in eight meets a spike
        return replace(draw, spikes=spikes, spike_rate=rate)

    def _lifted(
        self, stream: Callable[[str], np.random.Generator], operands: Mapping[str, Values]
    ) -> dict[str, Values]:
        problem, first, weights_centre = self.problem, self.names[0], self._zero_point("wei")

        def unit_weights(amplitude: int) -> list[int]:
            return around(S8, max(1, amplitude // 2), weights_centre)

        def steps_of(amplitude: int) -> tuple[list[int], list[int]]:
            weights = [unit * weight for unit in unit_weights(amplitude) for weight in PAIR_WEIGHTS]
            return around(S8, amplitude), weights

        amplitude, density, step = self._sizes(steps_of, least_amplitude=1)
        units = Units.of(self._summed_channels)
        axis = int(problem.has_groups) + int(problem.direction.is_forward)
        draw = Draw([unit * step for unit in unit_weights(amplitude)])
        wei = units.weights(problem.wei_shape, axis, draw, stream("wei"))
        wei += weights_centre

        kind, shape = self._type(first), self._tensors[first].shape
        limits = (
            range(kind.min, kind.max + 1)
            if kind.is_int
            else range(-_FLOAT_REACH[kind], _FLOAT_REACH[kind] + 1)
        )
        centres = whole(operands.get(f"{first}_zero_points", np.zeros(1, np.int32)))
        centres = centres.clip(limits[0] - _MAX_LIFTED_CENTRE, limits[-1] + _MAX_LIFTED_CENTRE)
        draw = self._with_long_mantissas(Draw(around(S8, amplitude), density))
        return {first: units.activations(shape, limits, centres, draw, stream(first)), "wei": wei}


def _mean_square(values: Sequence[int]) -> float:
    return sum(value * value for value in values) / len(values)
