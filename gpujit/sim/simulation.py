"""Runs a kernel with every check on, and says where a fault lies."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Final

import numpy as np

from gpujit.ir.dtypes import numpy_type
from gpujit.ir.printer import format_stmt
from gpujit.ir.stmt import Stmt
from gpujit.kernel import Launch, Triple
from gpujit.sim import bytecode as bc
from gpujit.sim.bytecode import STAMP_SHIFT, Stop
from gpujit.sim.faults import Fault, Kind, Site, Thread
from gpujit.sim.lower import Program, lower
from gpujit.sim.run import Buffer, Run
from gpujit.sim.tensors import Array

# In every type, the first is NaN or -1 and the second is large, so no min, max or product hides both.
_POISONS: Final = (0xFF, 0x7B)
_PROBES: Final = 8
_STATEMENT_WIDTH: Final = 160
_MAX_SLM_BYTES: Final = 4 << 20  # for stages whose buffers are not merged yet
_PLAIN_STOPS: Final = {
    Stop.DIVERGENT_LANES: (Kind.DIVERGENT_LANES, "the lanes of a condition disagree"),
    Stop.UNPAIRED_BARRIER: (Kind.BARRIER, "a thread's signals and barrier waits do not alternate"),
    Stop.ZERO_DIVISOR: (Kind.ZERO_DIVISOR, "an integer is divided by zero"),
    Stop.ENDLESS: (Kind.ENDLESS, "the kernel runs far longer than any on tensors of this size"),
}


@dataclass(slots=True)
class Outcome:
    fault: Fault | None = None
    outputs: dict[str, Array] = field(default_factory=dict)  # logical; none if the run was cut short
    notes: list[str] = field(default_factory=list)  # oddities that did no harm


def _digits(number: int, sizes: Triple) -> Triple:
    return number % sizes[0], number // sizes[0] % sizes[1], number // (sizes[0] * sizes[1])


class Simulation:
    """One body on given arguments. Only a `final` one is held to the GPU's registers and SLM."""

    def __init__(
        self,
        body: Stmt,
        launch: Launch,
        buffers: Mapping[str, Buffer],
        scalars: Mapping[str, float] | None = None,
        final: bool = True,
    ) -> None:
        self.body, self.launch, self.buffers = body, launch, buffers
        self.scalars, self.final = scalars or {}, final

    @cached_property
    def program(self) -> Program:
        types = {name: buffer.tensor.layout.type for name, buffer in self.buffers.items()}
        return lower(self.body, self.launch, types, self.scalars)

    def run(self, threads: int = 1) -> Outcome:
        """Raises `Unimplemented` for an instruction that we lack. Any other trouble is in the outcome."""
        outcome = Outcome()
        try:
            first = self._run_to_end(_POISONS[0], threads)
            undefined = self._review_reads(first, outcome.notes)
            padded = {
                name: self.buffers[name].tensor.unpack_padded(first.memory[name]) for name in first.writers
            }
            for name, bits in padded.items():
                tensor = self.buffers[name].tensor
                outcome.outputs[name] = bits[tuple(map(slice, tensor.shape))].view(
                    numpy_type(tensor.layout.type)
                )
            for name in padded:
                self._check_written(first, name)
            if undefined:
                self._check_defined(first, self._run_to_end(_POISONS[1], threads), undefined)
            for name, bits in padded.items():
                self._check_padding(name, bits)
        except Fault as fault:
            outcome.fault = Fault(fault.kind, fault.cause, self._quoted(fault.site))
        return outcome

    def probe_addresses(self) -> Fault | None:
        """For tensors too large to hold: run a few groups on hollow buffers, to see if one stops."""
        last = prod(self.launch.groups) - 1
        try:
            self._check_budget()
            for group in sorted({last * share // _PROBES for share in range(_PROBES + 1)}):
                run = Run(self.program, self.launch, self.buffers, _POISONS[0], hollow_group=group)
                if run.stop not in (Stop.DONE, Stop.ENDLESS):
                    raise self._explain(run)
        except Fault as fault:
            return Fault(fault.kind, fault.cause, self._quoted(fault.site))
        return None

    def writer_of(self, name: str, coordinate: tuple[int, ...]) -> Site:
        """The thread and statement that last wrote this element of an output. It takes another run."""
        return self._quoted(self._writer(name, self.buffers[name].tensor.byte_offset(coordinate)))

    def _run(self, poison: int, threads: int = 1, watch: tuple[str, int] | None = None) -> Run:
        self._check_budget()
        return Run(self.program, self.launch, self.buffers, poison, threads, watch)

    def _run_to_end(self, poison: int, threads: int) -> Run:
        run = self._run(poison, threads)
        if run.stop is Stop.DONE:
            return run
        if len(run.machines) > 1:  # so that the fault is always the same one
            alone = self._run(poison)
            run = run if alone.stop is Stop.DONE else alone
        raise self._explain(run)

    def _check_budget(self) -> None:
        launch, gpu = self.launch, self.launch.gpu
        if min(*launch.groups, *launch.threads, launch.simd) < 1 or max(launch.groups) >= 2**31:
            raise Fault(Kind.MALFORMED, f"no launch has {launch.groups} groups of {launch.threads} threads")
        (register_bytes, line), slm = (
            self.program.register_peak,
            sum(b.slm_size or 0 for b in self.program.buffers),
        )
        limits = [
            ("threads in a group", prod(launch.threads), gpu.max_tg_size(launch.regs, launch.simd), 0),
            ("thread groups", prod(launch.groups), 2**48, 0),
            ("registers", launch.regs, gpu.max_regs, 0),
            ("bytes of SLM", slm, gpu.max_slm_bytes if self.final else _MAX_SLM_BYTES, 0),
            ("bytes of registers", register_bytes * self.final, launch.regs * gpu.grf_size, line),
        ]
        for what, needed, limit, line in limits:
            if needed > limit:
                raise Fault(
                    Kind.OVER_BUDGET, f"{needed} {what} are needed, of {limit} on {gpu.name}", Site(line)
                )

    def _thread(self, number: int) -> Thread:
        group, local = divmod(number, prod(self.launch.threads))
        return Thread(_digits(group, self.launch.groups), _digits(local, self.launch.threads))

    def _site(self, line: int, thread: int | None, name: str, offset: int) -> Site:
        coordinate = self.buffers[name].tensor.coordinate(offset) if name in self.buffers else None
        return Site(line, "", None if thread is None else self._thread(thread), name, offset, coordinate)

    @cached_property
    def _lines(self) -> list[str]:
        try:
            return format_stmt(self.body).split("\n")
        except RecursionError:
            return []

    def _quoted(self, site: Site) -> Site:
        if not 0 < site.line <= len(self._lines):
            return site
        text = self._lines[site.line - 1].strip()
        return replace(
            site, statement=text if len(text) <= _STATEMENT_WIDTH else f"{text[:_STATEMENT_WIDTH]}..."
        )

    def _writer(self, name: str, offset: int) -> Site:
        m = self._run(_POISONS[0], watch=(name, offset)).stopped
        return self._site(
            m[bc.WATCHED_LINE], m[bc.WATCHED_THREAD] if m[bc.WATCHED_LINE] else None, name, offset
        )

    def _explain(self, run: Run) -> Fault:
        m, stop = run.stopped, run.stop
        site, detail = Site(m[bc.CURRENT_LINE], "", self._thread(m[bc.THREAD])), m[bc.FAULT_DETAIL]
        if stop in _PLAIN_STOPS:
            return Fault(*_PLAIN_STOPS[stop], site)
        if stop is Stop.DIVERGENT_BARRIER:
            return Fault(
                Kind.BARRIER, f"other threads of the group are at the barrier of IR line {detail}", site
            )
        if stop is Stop.DEADLOCK:
            whom = "the other thread of its dpasw" if detail == bc.AT_EXCHANGE else "the rest of its group"
            return Fault(Kind.DEADLOCK, f"a thread waits for ever for {whom}", site)
        used, offset = self.program.buffers[m[bc.FAULT_BUFFER]], m[bc.FAULT_OFFSET]
        site = self._site(site.line, m[bc.THREAD], used.name, offset)
        if stop is Stop.ADDRESS_OVERFLOW:
            cause = f"s32 arithmetic overflows at IR line {detail}, and then an address is out of bounds"
            return Fault(Kind.ADDRESS_OVERFLOW, cause, site)
        if stop is Stop.OUT_OF_BOUNDS:
            kind, size = Kind.SLM_BOUNDS, used.slm_size
            if size is None:
                kind, size = Kind.GLOBAL_BOUNDS, self.buffers[used.name].size
            return Fault(
                kind, f"a {'read' if detail == bc.LOAD else 'write'} outside a buffer of {size} bytes", site
            )
        if stop is Stop.READ_ONLY:
            return Fault(Kind.READ_ONLY, "a write to an input", site)
        if stop is Stop.MISALIGNED:
            return Fault(Kind.MISALIGNED, f"a message's address is not a multiple of {detail}", site)
        if stop is Stop.ILLEGAL_2D:
            return Fault(Kind.ILLEGAL_2D, f"a 2D message is illegal: {bc.RULES_2D[detail]}", site)
        if stop is Stop.SLM_RACE:
            other = _digits(detail % (1 << STAMP_SHIFT), self.launch.threads)
            return Fault(Kind.SLM_RACE, f"no barrier orders this SLM access and one by thread {other}", site)
        writer = self._writer(used.name, offset)
        cause = f"an output is {'read' if detail == bc.LOAD else 'written'} that another thread also writes"
        return Fault(Kind.WRITE_RACE, f"{cause}: {writer.thread}, at IR line {writer.line}", site)

    def _review_reads(self, run: Run, notes: list[str]) -> list[str]:
        """Adds oddities to `notes`. Returns the reads that may have got undefined data, likeliest first."""
        reads = []
        for index, used in enumerate(self.program.buffers):
            rows = [rows[index].tolist() for rows in run.buffer_records if rows[index, bc.STRAY_LINE]]
            if row := max(rows, key=lambda row: row[bc.STRAY_IS_LOAD], default=None):
                site = self._site(row[bc.STRAY_LINE], row[bc.STRAY_THREAD], used.name, row[bc.STRAY_OFFSET])
                what = "a read" if row[bc.STRAY_IS_LOAD] else "a prefetch"
                where = "of SLM that nothing has written" if used.slm_size else f"outside {used.name}"
                notes.append(f"{what} {where} ({site})")
                reads += notes[-1:] * row[bc.STRAY_IS_LOAD]
            if used.slm_size is None and used.first_read and self.buffers[used.name].data is None:
                reads.append(
                    f"a read of an output that was not cleared ({Site(used.first_read, buffer=used.name)})"
                )
        reads += [
            f"a read of registers that may be unwritten ({site})" for site in self.program.doubtful_reads
        ]
        for m in run.machines[run.machines[:, bc.OVERFLOW_LINE] > 0][:1].tolist():
            site = Site(m[bc.OVERFLOW_LINE], "", self._thread(m[bc.OVERFLOW_THREAD]))
            notes.append(f"s32 arithmetic overflows ({site})")
        for line in run.machines[:, bc.UNALIGNED_LINE].tolist():
            if (
                line
                and (note := f"a message is not aligned to the size of its elements ({Site(line)})")
                not in notes
            ):
                notes.append(note)
        return reads

    def _check_written(self, run: Run, name: str) -> None:
        buffer, tags = self.buffers[name], run.writers[name]
        if not buffer.must_be_written or np.count_nonzero(tags) == tags.size:
            return
        granule, size = run.granules[name], buffer.tensor.layout.type.size
        unwritten = (
            np.repeat(tags == 0, max(1, granule // size)).reshape(-1, max(1, size // granule)).any(axis=1)
        )
        count, first = buffer.tensor.find(
            np.asarray(unwritten), buffer.padding_must_be_zero and buffer.data is None
        )
        if count:
            raise Fault(
                Kind.UNWRITTEN,
                f"no thread writes {count} elements of {name}",
                self._site(0, None, name, first),
            )

    def _check_defined(self, first: Run, second: Run, reads: list[str]) -> None:
        for name in first.writers:
            buffer = self.buffers[name]
            bits = f"u{buffer.tensor.layout.type.size}"
            differs = first.memory[name].view(bits) != second.memory[name].view(bits)
            count, offset = buffer.tensor.find(differs, buffer.padding_must_be_zero)
            if count:
                cause = f"undefined data reaches {count} elements of {name}, after {reads[0]}"
                raise Fault(Kind.UNINITIALIZED, cause, self._writer(name, offset))

    def _check_padding(self, name: str, bits: Array) -> None:
        tensor = self.buffers[name].tensor
        type_ = tensor.layout.type
        for axis, size in enumerate(tensor.shape if self.buffers[name].padding_must_be_zero else ()):
            padding = bits[(slice(None),) * axis + (slice(size, None),)]
            nonzero = padding << 1 if type_.is_float else padding  # -0.0 is zero too
            if nonzero.any():
                first = np.argwhere(nonzero)[0]
                first[axis] += size
                site = self._writer(name, tensor.byte_offset(tuple(first.tolist())))
                raise Fault(Kind.PADDING, f"the padding of {name} is not zero", site)
