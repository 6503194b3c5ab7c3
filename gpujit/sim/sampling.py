"""Runs some thread groups of a launch whose tensors are too large to hold, with every check on.

Addresses do not depend on data. So the groups run twice: on no contents, to learn which pages they use,
and then on just those pages. Launches that use only small buffers, such as a reorder of the weights,
run whole.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Final, NamedTuple

from gpujit.ir.dtypes import numpy_type
from gpujit.sim.buffers import Buffer, Copy, Fill, Pointer
from gpujit.sim.explain import Doubt, explain_stop, review
from gpujit.sim.faults import Site
from gpujit.sim.machine import bytecode as bc
from gpujit.sim.machine.bytecode import Stop
from gpujit.sim.paged_memory import PagedMemory, PagePool, PageTable, TracingMemory, elements_at
from gpujit.sim.program import Program
from gpujit.sim.run import Run
from gpujit.sim.simulation import POISONS, BaseSimulation, Outcome, Step, nonzero_padding, undefined_output
from gpujit.sim.tensors import Array

_FEW_PAGES: Final = 255
_GROUP_STEPS: Final = 1 << 27  # a few seconds


class CannotSample(Exception):
    """Says why no sample is small enough, or would mean anything."""


@dataclass(frozen=True)
class Footprint:
    """What one thread group costs."""

    pages: Mapping[str, Array]  # of each large buffer that it uses: their byte offsets, in order
    steps: int

    @cached_property
    def bytes(self) -> int:
        return bc.PAGE_BYTES * sum(map(len, self.pages.values()))


class Written(NamedTuple):
    offsets: Array  # in bytes, in order
    coordinates: Array  # a row for each element
    values: Array


class Sampler:
    """Buffers of over `whole_bytes` are large, as are those without `data`. A sample may use `max_bytes`."""

    def __init__(self, simulation: BaseSimulation, whole_bytes: int, max_bytes: int) -> None:
        self.simulation, self.max_bytes = simulation, max_bytes
        self.large = [name for name, buffer in simulation.buffers.items() if _is_large(buffer, whole_bytes)]
        self._footprints: dict[int, Footprint] = {}
        self._usual_pages = _FEW_PAGES
        self.program = self._large_launch()

    def footprint(self, group: int) -> Footprint:
        """Raises the `Fault` that stops the group, if one does."""
        if group not in self._footprints:
            self._footprints[group] = self._footprint(self.program, group)
        return self._footprints[group]

    def sample(self, groups: Sequence[int], buffers: Mapping[str, Buffer] | None = None) -> Sample:
        """`buffers` take the place of those of the same names."""
        buffers = {**self.simulation.buffers, **(buffers or {})}
        table = PageTable(sum(self.footprint(group).bytes for group in groups) // bc.PAGE_BYTES)
        for group in groups:
            table.used = self._trace(self.program, group, table).stopped[bc.PAGES_USED]
        pool = PagePool(table, self.program, {name: buffers[name] for name in self.large})
        return Sample(self.simulation, buffers, self.program, groups, pool)

    def _large_launch(self) -> Program:
        simulation = self.simulation
        for name in self.large:
            if (type_ := simulation.buffers[name].tensor.layout.type).bits < 8:
                raise CannotSample(f"{name} is of {type_}, which is not sampled")
        for step in simulation.lowered:
            if not isinstance(step, Program) and step.target.buffer in self.large:
                raise CannotSample(f"the host writes all of {step.target.buffer}")
            if isinstance(step, Copy) and step.source.buffer in self.large:
                raise CannotSample(f"the host copies all of {step.source.buffer}")
        programs = simulation.programs
        if len(programs) > 1:
            programs = [program for program in programs if self._footprint(program, 0).pages]
        if len(programs) != 1:
            kernels = ", ".join(program.kernel for program in programs)
            raise CannotSample(f"its large tensors pass through {len(programs)} launches ({kernels})")
        return programs[0]

    def _footprint(self, program: Program, group: int) -> Footprint:
        max_pages = self.max_bytes // bc.PAGE_BYTES
        while True:
            table = PageTable(min(self._usual_pages, max_pages))
            run = self._trace(program, group, table)
            if run.stop is Stop.DONE:
                pages = table.pages(program, self.simulation.buffers)
                return Footprint({name: starts for name, (starts, _) in pages.items()}, run.steps)
            if run.stop is Stop.ENDLESS:
                raise CannotSample(f"one thread group runs over {_GROUP_STEPS:,} steps")
            if run.stop is not Stop.OUT_OF_PAGES:
                raise explain_stop(run, lambda _: Site())  # without contents there are no writers to race
            if table.limit == max_pages:
                raise CannotSample(f"one thread group uses over {self.max_bytes >> 20} MiB")
            self._usual_pages = 4 * self._usual_pages + 3

    def _trace(self, program: Program, group: int, table: PageTable) -> Run:
        simulation = self.simulation
        memory = TracingMemory(simulation.buffers, simulation.granules, self.large, table)
        return Run(
            program, memory, range(group, group + 1), max_steps=_GROUP_STEPS, waivers=simulation.waivers
        )


def _is_large(buffer: Buffer, whole_bytes: int) -> bool:
    """An output counts as f32, in which it is compared. An input that has its data costs nothing more."""
    size = buffer.size if buffer.is_scratch else max(buffer.size, 4 * prod(buffer.tensor.shape))
    return buffer.values_at is not None or (buffer.is_writable and size > whole_bytes)


class Sample(BaseSimulation):
    """After `run`, the outputs are in `written` and not in the outcome."""

    def __init__(
        self,
        whole: BaseSimulation,
        buffers: Mapping[str, Buffer],
        program: Program,
        groups: Sequence[int],
        pool: PagePool,
    ) -> None:
        super().__init__(buffers)
        self.whole, self.program, self.groups, self.pool = whole, program, groups, pool
        self.waivers = whole.waivers
        self.written: dict[str, Written] = {}
        # Whether an element may lack what other groups would add: it was summed atomically, or passed on.
        self.is_partial = program is not whole.programs[-1]

    def lower(self) -> Sequence[Step]:
        return self.whole.lowered

    def _run_steps(
        self, poison: int, threads: int = 1, watch: Pointer | None = None
    ) -> tuple[PagedMemory, list[Run]]:
        memory = PagedMemory(self.buffers, self.granules, poison, self.pool)
        runs: list[Run] = []
        for step in self.lowered:
            if isinstance(step, Fill):
                memory.fill(step)
            elif isinstance(step, Copy):
                memory.copy(step)
            else:
                memory.end_launch()
                for groups in self._groups_of(step):
                    runs.append(Run(step, memory, groups, 1, watch, waivers=self.waivers))
                    if runs[-1].stop is Stop.OUT_OF_PAGES:
                        raise CannotSample("the addresses that it uses depend on its data")
                    if runs[-1].stop is not Stop.DONE:
                        return memory, runs
        return memory, runs

    def _groups_of(self, program: Program) -> list[range]:
        if program is self.program:
            return [range(group, group + 1) for group in self.groups]
        return [range(program.group_count)]

    def _run_and_check(self, outcome: Outcome, threads: int) -> None:
        memory, runs = self._run_to_end(POISONS[0], threads)
        reviews = [review(run) for run in runs]
        outcome.notes += next((notes for notes, _ in reviews if notes), [])  # other groups say the same
        doubts = [doubt for _, reads in reviews for doubt in reads]
        other = self._run_to_end(POISONS[1], threads)[0] if doubts else memory
        assert isinstance(memory, PagedMemory) and isinstance(other, PagedMemory)
        for name, buffer in self.buffers.items():
            if buffer.is_judged:
                self._collect(name, memory, other, doubts)

    def _collect(self, name: str, memory: PagedMemory, other: PagedMemory, doubts: list[Doubt]) -> None:
        tensor, is_passed_on = self.buffers[name].tensor, self.program is not self.programs[-1]
        offsets, bits, tags = memory.written(name)
        coordinates, is_element = elements_at(tensor, offsets)
        is_defined = bits == other.written(name)[1]
        self.is_partial |= bool((tags == bc.ATOMIC_TAG).any())
        # What an earlier step cleared may yet be written by a group that was left out.
        kept = is_element & is_defined & (is_passed_on or tags > bc.EARLIER_TAG)
        self.written[name] = Written(
            offsets[kept], coordinates[kept], bits[kept].view(numpy_type(tensor.layout.type))
        )
        # A later launch also passes on what the groups that were left out would have written.
        if not is_passed_on and len(undefined := offsets[is_element & ~is_defined]):
            raise undefined_output(len(undefined), doubts, self._writer(Pointer(name, int(undefined[0]))))
        is_spoilt = (
            ~is_element & (coordinates < tensor.padded_shape).all(axis=1) & (tensor.magnitudes(bits) != 0)
        )
        if not is_passed_on and self.checks_padding(name) and is_spoilt.any():
            raise nonzero_padding(self._writer(Pointer(name, int(offsets[is_spoilt][0]))))
