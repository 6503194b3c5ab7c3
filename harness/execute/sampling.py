"""The verdict on a problem too large for memory, from a sample of its thread groups."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Final

import numpy as np

from gpujit.problem import ConvProblem, DeconvProblem, Problem
from gpujit.sim import BaseSimulation, Outcome
from gpujit.sim.paged_memory import element_offsets, elements_at
from gpujit.sim.sampling import CannotSample, Sample, Sampler
from harness.execute.buffers import find_writer, reshape_coordinates, user_values
from harness.execute.group_choice import WRAP, choose_groups
from harness.execute.mismatch import Mismatch, describe_sampled_mismatch
from harness.execute.thresholds import Thresholds
from harness.execute.values import compare_tensor, judge_trust, with_likeliest_noise
from harness.execute.verdict import Verdict
from harness.reference import InputPlan, Round, output_types
from harness.reference.patterns import Inputs, Pattern, Values
from harness.reference.sampled import outputs_at, weight_gradients_of
from harness.reference.tensors import Array
from harness.status import Status
from harness.timing import timed

_MAX_WHOLE_BYTES: Final = 32 << 20
_MAX_SAMPLE_BYTES: Final = 96 << 20
_WHOLE_SHARE: Final = 1 / 16  # of the room, for one small tensor
_SAMPLE_SHARE: Final = 1 / 12  # for the pages, which are held several times over, with their coordinates
_LEAST_TELLING: Final = 1 / 8  # of the groups; the others may have only taps that lie in padding


def sampled_inputs(plan: InputPlan, seed: int, room: int) -> dict[str, Values]:
    """With the large ones marked as huge, so that they are never held."""
    sums_all_images = plan.problem.direction.is_backward_weights
    inputs = plan.draw(seed, Round(single_products=sums_all_images))
    for name, values in inputs.items():
        # What a group reads of the gradient of dst says which part of such a sum it makes.
        is_traced = sums_all_images and name == "dst"
        if isinstance(values, Pattern) and (is_traced or 4 * math.prod(values.shape) > _whole_bytes(room)):
            inputs[name] = replace(values, is_huge=True)
    return inputs


def _whole_bytes(room: int) -> int:
    return min(int(room * _WHOLE_SHARE), _MAX_WHOLE_BYTES)


@dataclass(frozen=True)
class SampleCheck:
    """`room` is the memory that it may take, in bytes, and `buffer_name` is the witness's."""

    problem: Problem
    inputs: Inputs
    buffer_name: Callable[[str], str]
    seed: int
    room: int
    seconds: dict[str, float]

    def verdict(self, simulation: BaseSimulation, any_noise: bool) -> Verdict:
        """Raises `CannotSample`, or a `Fault` that shows in addresses alone."""
        max_bytes = min(int(self.room * _SAMPLE_SHARE), _MAX_SAMPLE_BYTES)
        with timed(self.seconds, "simulation"):
            sampler = Sampler(simulation, _whole_bytes(self.room), max_bytes)
            groups = choose_groups(sampler, self.seed)
        if (
            isinstance(self.problem, ConvProblem | DeconvProblem)
            and self.problem.direction.is_backward_weights
        ):
            verdict, unit = self._check_products(self.problem, sampler, groups), "products"
        else:
            verdict, unit = self._check_outputs(sampler, groups, any_noise), "outputs"
        part = f"{len(groups)} of {sampler.program.group_count:,} thread groups"
        share = f"{_percent(verdict.checked_share)} of the {unit}"
        verdict.notes.append(f"too large for memory, so sampled: {part}, and {share}")
        return verdict

    def _run(self, sample: Sample) -> Outcome:
        with timed(self.seconds, "simulation"):
            return sample.run()

    def _got(self, sample: Sample, name: str) -> tuple[Array, Array]:
        """The coordinates and values of what was written, in the problem's shape and type."""
        buffer, tensor = self.buffer_name(name), self.problem.tensors[name]
        _, coordinates, values = sample.written[buffer]
        coordinates = reshape_coordinates(coordinates, sample.buffers[buffer].tensor.shape, tensor.shape)
        return coordinates, user_values(values, tensor.type)

    def _mismatch(self, name: str, coordinates: Array, expected: Array, got: Array) -> Mismatch | None:
        with timed(self.seconds, "comparison"):
            wrong, _ = compare_tensor(expected, got, Thresholds.of(self.problem, self.problem.outputs[name]))
        if wrong is None:
            return None
        return describe_sampled_mismatch(self.problem, name, coordinates, wrong, expected, got)

    def _failure(self, sample: Sample, outcome: Outcome, mismatches: list[Mismatch]) -> Verdict:
        verdict = Verdict.of_failure(outcome.fault, mismatches)
        if not outcome.fault:
            name, coordinate = mismatches[0].tensor, mismatches[0].first[0].coordinate
            verdict.name_writer(
                find_writer(sample, self.buffer_name(name), self.problem.tensors[name].shape, coordinate)
            )
        return replace(verdict, notes=outcome.notes, blame="kernel" if mismatches else "")

    def _check_outputs(self, sampler: Sampler, groups: list[int], any_noise: bool) -> Verdict:
        problem, (name,) = self.problem, self.problem.outputs
        with timed(self.seconds, "filling"):
            sample = sampler.sample(groups)
        outcome = self._run(sample)
        if outcome.fault:
            return self._failure(sample, outcome, [])
        if sample.is_partial:
            raise CannotSample(f"other thread groups or launches complete each element of {name}")
        coordinates, got = self._got(sample, name)
        if not self._reaches_both_ends(sample, self.buffer_name(name)):
            return Verdict(Status.MISTRUSTED, f"no sampled thread group writes near an end of {name}")

        def compute(inputs: Inputs) -> dict[str, Array]:
            return {name: outputs_at(problem, inputs, coordinates)}

        with timed(self.seconds, "reference"):
            if any_noise:
                expected = with_likeliest_noise(problem, compute, self.inputs, got)
            else:
                expected = compute(self.inputs)
        if mismatch := self._mismatch(name, coordinates, expected[name], got):
            verdict = self._failure(sample, outcome, [mismatch])
        else:
            trust = judge_trust(problem, {name: got}, {name: int(np.count_nonzero(got != 0))})
            verdict = Verdict(trust.status, trust.reason, notes=outcome.notes)
        return replace(verdict, checked_share=len(got) / math.prod(problem.tensors[name].shape))

    @staticmethod
    def _reaches_both_ends(sample: Sample, buffer: str) -> bool:
        """A mask that overflows writes nothing, which no value shows."""
        tensor, offsets = sample.buffers[buffer].tensor, sample.written[buffer].offsets
        last = tensor.byte_offset(tuple(size - 1 for size in tensor.shape))
        return len(offsets) > 0 and offsets[0] < WRAP and offsets[-1] // WRAP >= last // WRAP

    def _check_products(
        self, problem: ConvProblem | DeconvProblem, sampler: Sampler, groups: list[int]
    ) -> Verdict:
        """Every gradient of a weight sums over all the images, so no sample can complete one.

        Each group runs alone instead, on a gradient of dst that is zero but for one element in each channel.
        Every output is then either a single product, or zero if that product is another group's.
        """
        rng, products, telling = np.random.default_rng(self.seed), 0, 0
        notes: list[str] = []
        for group in groups:
            with timed(self.seconds, "filling"):
                sample, probes = self._probed_sample(sampler, group, rng)
            outcome = self._run(sample)
            if outcome.fault:
                return self._failure(sample, outcome, [])
            with timed(self.seconds, "reference"):
                gradients = weight_gradients_of(problem, self.inputs, probes)
            mismatches = []
            for name in output_types(problem):
                coordinates, got = self._got(sample, name)
                coordinates, got = coordinates[got != 0], got[got != 0]
                if mismatch := self._mismatch(name, coordinates, gradients[name][tuple(coordinates.T)], got):
                    mismatches.append(mismatch)
                if name == "wei":
                    products, telling = products + len(got), telling + (len(got) > 0)
            if mismatches:
                return self._failure(sample, outcome, mismatches)
            notes = notes or outcome.notes
        notes.append("a sample of the weights' gradient shows a wrong product, but not a missing one")
        verdict = Verdict(Status.PASSED, notes=notes, checked_share=products / (problem.flops / 2))
        if telling < _LEAST_TELLING * len(groups):
            verdict.status = Status.MISTRUSTED
            verdict.reason = f"only {telling} of {len(groups)} sampled thread groups add anything to wei"
        return verdict

    def _probed_sample(self, sampler: Sampler, group: int, rng: np.random.Generator) -> tuple[Sample, Array]:
        name = self.buffer_name("dst")
        dst = sampler.simulation.buffers[name]
        pages = sampler.footprint(group).pages.get(name, np.zeros(0, np.int64))
        coordinates, is_element = elements_at(dst.tensor, element_offsets(pages, dst.tensor.layout.type.size))
        read = rng.permutation(np.flatnonzero(is_element))
        probes = coordinates[read[np.unique(coordinates[read, 1], return_index=True)[1]]]
        probe_of_channel = np.full(dst.tensor.shape[1], -1)
        probe_of_channel[probes[:, 1]] = np.ravel_multi_index(probes.T, dst.tensor.shape)

        def values_at(coordinates: Array) -> Array:
            assert dst.values_at, "`sampled_inputs` leaves dst to its coordinates"
            is_probe = (
                np.ravel_multi_index(coordinates.T, dst.tensor.shape) == probe_of_channel[coordinates[:, 1]]
            )
            values = np.zeros(len(coordinates), np.float32)
            values[is_probe] = dst.values_at(coordinates[is_probe])
            return values

        return sampler.sample([group], {name: replace(dst, values_at=values_at)}), probes


def _percent(share: float) -> str:
    return np.format_float_positional(100 * share, precision=2, fractional=False, trim="-") + "%"
