"""From the records of a machine that has stopped to faults and notes in words."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Final, NamedTuple

from gpujit.sim.buffers import Buffer, Pointer
from gpujit.sim.faults import Fault, Kind, Site
from gpujit.sim.machine import bytecode as bc
from gpujit.sim.machine.bytecode import STAMP_SHIFT, Stop
from gpujit.sim.program import digits
from gpujit.sim.run import Run

_PLAIN_STOPS: Final = {
    Stop.DIVERGENT_LANES: (Kind.DIVERGENT_LANES, "the lanes of a condition disagree"),
    Stop.UNPAIRED_BARRIER: (Kind.BARRIER, "a thread's signals and barrier waits do not alternate"),
    Stop.BARRIER_HEADER: (Kind.BARRIER, "a barrier's header does not name the threads of the group"),
    Stop.ZERO_DIVISOR: (Kind.ZERO_DIVISOR, "an integer is divided by zero"),
    Stop.ENDLESS: (Kind.ENDLESS, "the kernel runs far longer than any on tensors of this size"),
    Stop.TRAP: (Kind.MALFORMED, "a thread meets an illegal instruction, or the end of the code"),
}


class Doubt(NamedTuple):
    """A read that may have got undefined data, and the kind of fault if that reaches an output."""

    text: str
    kind: Kind = Kind.UNINITIALIZED


def at_byte(site: Site, buffers: Mapping[str, Buffer], name: str, offset: int) -> Site:
    buffer = buffers.get(name)
    coordinate = buffer.tensor.coordinate(offset) if buffer and not buffer.is_scratch else None
    return replace(site, buffer=name, offset=offset, coordinate=coordinate)


def explain_stop(run: Run, find_writer: Callable[[Pointer], Site]) -> Fault:
    m, program = run.stopped, run.program
    site = program.quote(program.site(m[bc.CURRENT_LINE], m[bc.THREAD]))
    if run.stop in _PLAIN_STOPS:
        return Fault(*_PLAIN_STOPS[run.stop], site)
    if run.stop is Stop.DIVERGENT_BARRIER:
        other = program.site(m[bc.FAULT_DETAIL]).place
        return Fault(Kind.BARRIER, f"other threads of the group are at the barrier of {other}", site)
    if run.stop is Stop.DEADLOCK:
        in_pair = m[bc.FAULT_DETAIL] == bc.AT_EXCHANGE
        whom = "the other thread of its dpasw" if in_pair else "the rest of its group"
        return Fault(Kind.DEADLOCK, f"a thread waits for ever for {whom}", site)
    if run.stop is Stop.WILD_ADDRESS:
        return Fault(Kind.GLOBAL_BOUNDS, f"the address {m[bc.FAULT_OFFSET] % 2**64:#x} is in no buffer", site)
    return _explain_access(run, site, find_writer)


def _explain_access(run: Run, site: Site, find_writer: Callable[[Pointer], Site]) -> Fault:
    m, program = run.stopped, run.program
    used, offset, detail = program.buffers[m[bc.FAULT_BUFFER]], m[bc.FAULT_OFFSET], m[bc.FAULT_DETAIL]
    site = at_byte(site, run.memory.buffers, used.name, offset)
    match run.stop:
        case Stop.ADDRESS_OVERFLOW:
            cause = f"s32 arithmetic overflows at {program.site(detail).place}"
            return Fault(Kind.ADDRESS_OVERFLOW, f"{cause}, and then an address is out of bounds", site)
        case Stop.OUT_OF_BOUNDS:
            kind = Kind.GLOBAL_BOUNDS if used.slm_size is None else Kind.SLM_BOUNDS
            access = "read" if detail == bc.LOAD else "write"
            size = run.buffer_records[0][m[bc.FAULT_BUFFER], bc.SIZE]
            return Fault(kind, f"a {access} outside a buffer of {size} bytes", site)
        case Stop.READ_ONLY:
            return Fault(Kind.READ_ONLY, "a write to an input", site)
        case Stop.MISALIGNED:
            return Fault(Kind.MISALIGNED, f"a message's address is not a multiple of {detail}", site)
        case Stop.ILLEGAL_2D:
            return Fault(Kind.ILLEGAL_2D, f"a 2D message is illegal: {bc.RULES_2D[detail]}", site)
        case Stop.SLM_RACE:
            other = digits(detail % (1 << STAMP_SHIFT), program.launch.threads)
            return Fault(Kind.SLM_RACE, f"no barrier orders this SLM access and one by thread {other}", site)
    assert run.stop is Stop.WRITE_RACE, f"{run.stop.name} is not a fault of the kernel"
    writer = find_writer(Pointer(used.name, offset))
    cause = f"an output is written that another thread also writes: {writer.thread}, at {writer.place}"
    return Fault(Kind.WRITE_RACE, cause, site)


def review(run: Run) -> tuple[list[str], list[Doubt]]:
    """Of a run that came to its end: its oddities, and the reads that may have got undefined data."""
    program, notes, reads = run.program, [], []
    for index, used in enumerate(program.buffers):
        row = max((rows[index].tolist() for rows in run.buffer_records), key=lambda row: row[bc.STRAY_KIND])
        if not (kind := row[bc.STRAY_KIND]):
            continue
        site = program.site(row[bc.STRAY_LINE], row[bc.STRAY_THREAD])
        site = at_byte(site, run.memory.buffers, used.name, row[bc.STRAY_OFFSET])
        if kind == bc.PREFETCH_OUTSIDE:
            notes.append(f"a prefetch outside {used.name} ({site})")
        elif kind == bc.READ_UNWRITTEN and used.slm_size is None:
            reads.append(Doubt(f"a read of an output that was not cleared ({site})"))
        elif kind == bc.READ_RACING:
            notes.append(f"a read of an output that another thread also writes ({site})")
            reads.append(Doubt(notes[-1], Kind.WRITE_RACE))
        else:
            where = f"outside {used.name}" if kind == bc.READ_OUTSIDE else "of SLM that nothing has written"
            notes.append(f"a read {where} ({site})")
            reads.append(Doubt(notes[-1]))
    reads += [Doubt(f"a read of registers that may be unwritten ({site})") for site in program.doubtful_reads]
    for m in run.machines[run.machines[:, bc.OVERFLOW_LINE] > 0][:1].tolist():
        notes.append(f"s32 arithmetic overflows ({program.site(m[bc.OVERFLOW_LINE], m[bc.OVERFLOW_THREAD])})")
    for line in filter(None, dict.fromkeys(run.machines[:, bc.UNALIGNED_LINE].tolist())):
        notes.append(f"a message is not aligned to the size of its elements ({program.site(line)})")
    return notes, reads


def last_writer(runs: list[Run]) -> Site:
    """Among runs that watched one byte."""
    site = Site()
    for run in runs:
        if line := run.stopped[bc.WATCHED_LINE]:
            site = run.program.quote(run.program.site(line, run.stopped[bc.WATCHED_THREAD]))
    return site
