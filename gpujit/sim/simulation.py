"""Runs a sequence of launches with every check on, and judges what they leave in the outputs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from math import gcd
from typing import Final, Self, TypeAlias

import numpy as np

from gpujit.ir.dtypes import numpy_type
from gpujit.sim.buffers import Buffer, Copy, Fill, Pointer
from gpujit.sim.explain import Doubt, at_byte, explain_stop, last_writer, review
from gpujit.sim.faults import Fault, Kind, Site, Waiver
from gpujit.sim.machine.bytecode import Stop
from gpujit.sim.memory import HollowMemory, Memory
from gpujit.sim.program import Program
from gpujit.sim.run import Run
from gpujit.sim.tensors import Array

Step: TypeAlias = Program | Fill | Copy

# In every type, the first is NaN or -1 and the second is large, so no min, max or product hides both.
POISONS: Final = (0xFF, 0x6B)
_PROBES: Final = 8
_PROBE_STEPS: Final = 1 << 24


@dataclass(slots=True)
class Outcome:
    fault: Fault | None = None
    outputs: dict[str, Array] = field(default_factory=dict)  # logical; none if the run was cut short
    notes: list[str] = field(default_factory=list)  # oddities that did no harm


class BaseSimulation(ABC):
    """Steps over shared buffers. Each front end has a subclass, which lowers them."""

    def __init__(self, buffers: Mapping[str, Buffer]) -> None:
        self.buffers = buffers
        self.waivers: frozenset[Waiver] = frozenset()

    def with_buffers(self, buffers: Mapping[str, Buffer]) -> Self:
        """On other contents for the same buffers. What has been lowered is not lowered again."""
        other = copy(self)
        other.buffers = buffers
        return other

    def waive(self, kind: Kind, buffer: str = "") -> None:
        """Let later runs carry on past a known fault, to see whether the rest is right.

        This works for misalignment, SLM races, padding, waits and regions.
        """
        self.waivers |= {Waiver(kind, buffer)}

    @abstractmethod
    def lower(self) -> Sequence[Step]:
        """Raises `Fault` for what is wrong with every thread alike, and `Unimplemented`."""

    @cached_property
    def lowered(self) -> Sequence[Step]:
        return self.lower()

    @property
    def programs(self) -> list[Program]:
        return [step for step in self.lowered if isinstance(step, Program)]

    @cached_property
    def granules(self) -> dict[str, int]:
        """For each buffer, the bytes that share a writer."""
        granules = dict.fromkeys(self.buffers, 4)
        for step in self.lowered:
            if isinstance(step, Program):
                for used in step.buffers:
                    if used.slm_size is None and used.name in granules:
                        granules[used.name] = min(granules[used.name], used.granule)
            else:
                name, offset = step.target
                granules[name] = gcd(granules[name], offset, step.size)
        # A scattered store may be at any address, but one that splits an element is wrong anyway.
        elements = {name: buffer.tensor.layout.type.size for name, buffer in self.buffers.items()}
        return {name: max(granule, min(elements[name], 4)) for name, granule in granules.items()}

    def run(self, threads: int = 1) -> Outcome:
        """Raises `Unimplemented` for an instruction that we lack. Any other trouble is in the outcome."""
        outcome = Outcome()
        try:
            self._run_and_check(outcome, threads)
        except Fault as fault:
            outcome.fault = Fault(fault.kind, fault.cause, fault.site)  # with no traceback to hold the memory
        return outcome

    def probe_addresses(self) -> Fault | None:
        """For tensors too large to hold: run a few groups on hollow buffers, to see if one stops."""
        try:
            memory = HollowMemory(self.buffers, self.granules, POISONS[0])
            for program in self.programs:
                last = program.group_count - 1
                for group in sorted({last * share // _PROBES for share in range(_PROBES + 1)}):
                    run = Run(program, memory, range(group, group + 1), max_steps=_PROBE_STEPS)
                    if run.stop not in (Stop.DONE, Stop.ENDLESS):
                        return explain_stop(run, self._writer)
        except Fault as fault:
            return fault
        return None

    def writer_of(self, name: str, coordinate: tuple[int, ...]) -> Site:
        """The thread and statement that last wrote this element of an output. It takes another run."""
        return self._writer(Pointer(name, self.buffers[name].tensor.byte_offset(coordinate)))

    def _writer(self, byte: Pointer) -> Site:
        _, runs = self._run_steps(POISONS[0], watch=byte)
        return at_byte(last_writer(runs), self.buffers, *byte)

    def _run_steps(
        self, poison: int, threads: int = 1, watch: Pointer | None = None
    ) -> tuple[Memory, list[Run]]:
        """Up to the first launch that stops early."""
        read = {used.name for program in self.programs for used in program.buffers if used.may_be_read}
        read.update(step.source.buffer for step in self.lowered if isinstance(step, Copy))
        memory = Memory(self.buffers, self.granules, poison, read)
        runs: list[Run] = []
        for step in self.lowered:
            if isinstance(step, Fill):
                memory.fill(step)
            elif isinstance(step, Copy):
                memory.copy(step)
            else:
                if runs:
                    memory.end_launch()
                runs.append(Run(step, memory, range(step.group_count), threads, watch, waivers=self.waivers))
                if runs[-1].stop is not Stop.DONE:
                    break
        return memory, runs

    def _run_to_end(self, poison: int, threads: int) -> tuple[Memory, list[Run]]:
        memory, runs = self._run_steps(poison, threads)
        if not runs or runs[-1].stop is Stop.DONE:
            return memory, runs
        stopped = runs[-1]
        if len(stopped.machines) > 1:  # so that the fault is always the same one
            alone = self._run_steps(poison)[1][-1]
            stopped = stopped if alone.stop is Stop.DONE else alone
        raise explain_stop(stopped, self._writer)

    def _run_and_check(self, outcome: Outcome, threads: int) -> None:
        memory, runs = self._run_to_end(POISONS[0], threads)
        doubts = [
            Doubt(f"a copy of memory that nothing has written ({site})") for site in memory.undefined_copies
        ]
        for notes, reads in map(review, runs):
            outcome.notes += notes
            doubts += reads
        outputs = {name: buffer.tensor for name, buffer in self.buffers.items() if buffer.is_judged}
        padded = {name: tensor.unpack_padded(memory.data[name]) for name, tensor in outputs.items()}
        for name, tensor in outputs.items():
            outcome.outputs[name] = padded[name][tuple(map(slice, tensor.shape))].view(
                numpy_type(tensor.layout.type)
            )
        for name in outputs:
            self._check_written(memory, name)
        if doubts:
            other, _ = self._run_to_end(POISONS[1], threads)
            for name in outputs:
                self._check_defined(memory, other, name, doubts)
        for name, bits in padded.items():
            if self.checks_padding(name):
                self._check_padding(name, bits)

    def checks_padding(self, name: str) -> bool:
        is_waived = self.waivers & {Waiver(Kind.PADDING), Waiver(Kind.PADDING, name)}
        return self.buffers[name].padding_must_be_zero and not is_waived

    def _check_written(self, memory: Memory, name: str) -> None:
        buffer, tags = self.buffers[name], memory.writers[name]
        if not buffer.must_be_written or np.count_nonzero(tags) == tags.size:
            return
        granule, size = self.granules[name], buffer.tensor.layout.type.size
        by_element = np.repeat(tags == 0, max(1, granule // size)).reshape(-1, max(1, size // granule))
        with_padding = buffer.padding_must_be_zero and buffer.starts_undefined
        count, first = buffer.tensor.find(np.asarray(by_element.any(axis=1)), with_padding)
        if count:
            site = at_byte(Site(), self.buffers, name, first)
            raise Fault(Kind.UNWRITTEN, f"no thread writes {count} elements of {name}", site)

    def _check_defined(self, first: Memory, second: Memory, name: str, doubts: Sequence[Doubt]) -> None:
        buffer = self.buffers[name]
        bits, size = f"u{buffer.tensor.layout.type.size}", buffer.tensor.size
        differs = first.data[name][:size].view(bits) != second.data[name][:size].view(bits)
        count, offset = buffer.tensor.find(differs, self.checks_padding(name))
        if count:
            raise undefined_output(count, doubts, self._writer(Pointer(name, offset)))

    def _check_padding(self, name: str, bits: Array) -> None:
        tensor = self.buffers[name].tensor
        for axis, size in enumerate(tensor.shape):
            nonzero = tensor.magnitudes(bits[(*[slice(None)] * axis, slice(size, None))])
            if nonzero.any():
                first = np.argwhere(nonzero)[0]
                first[axis] += size
                raise nonzero_padding(self.writer_of(name, tuple(first.tolist())))


def undefined_output(count: int, doubts: Sequence[Doubt], site: Site) -> Fault:
    """Which of the reads is to blame is not known."""
    first, others = doubts[0], f" or {len(doubts) - 1} more such" if len(doubts) > 1 else ""
    return Fault(
        first.kind,
        f"undefined data reaches {count} elements of {site.buffer}, after {first.text}{others}",
        site,
    )


def nonzero_padding(site: Site) -> Fault:
    return Fault(Kind.PADDING, f"the padding of {site.buffer} is not zero", site)
