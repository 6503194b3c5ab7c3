"""A kernel's machine code to a program for the machine.

Equal instructions share one translation, since kernels repeat most of theirs.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial
from math import prod
from operator import attrgetter
from typing import Final, NamedTuple

import numpy as np

from gpujit.errors import Unimplemented
from gpujit.isa.instruction import Instruction, Opcode
from gpujit.isa.kernel import MachineKernel
from gpujit.isa.printer import format_instruction
from gpujit.sim.assembler import Assembler, all_lanes
from gpujit.sim.buffers import Buffer
from gpujit.sim.faults import Fault, Kind, Site, shortened
from gpujit.sim.from_isa.arithmetic import Arithmetic
from gpujit.sim.from_isa.constants import Constant, Constants
from gpujit.sim.from_isa.multiply import MULTIPLIES, Multiplies, Term
from gpujit.sim.from_isa.operands import Operands
from gpujit.sim.from_isa.register_file import RegisterFile
from gpujit.sim.from_isa.send import SendLowering
from gpujit.sim.from_isa.start import Dispatch, ThreadStart
from gpujit.sim.machine import bytecode as bc
from gpujit.sim.machine.bytecode import OPCODES
from gpujit.sim.program import Program, check_budget, check_launch

# Every instruction completes at once here, so waits do nothing. `gpujit.isa.checks` finds missing ones.
_IDLE: Final = frozenset(
    {Opcode.NOP, Opcode.SYNC_NOP, Opcode.SYNC_ALLRD, Opcode.SYNC_ALLWR, Opcode.SYNC_FLUSH, Opcode.ENDIF}
)
_BRANCHES: Final = frozenset({Opcode.JMPI, Opcode.IF, Opcode.ELSE, Opcode.WHILE})
_meaning: Final = attrgetter(*[field for field in Instruction._fields if field != "scoreboard"])


def quote(kernel: MachineKernel, site: Site) -> Site:
    site = replace(site, kernel=kernel.name)
    if not 0 < site.line <= len(kernel.instructions):
        return site
    statement = shortened(kernel.statements[site.line - 1]) if kernel.statements else ""
    text = " ".join(format_instruction(kernel.instructions[site.line - 1]).split())
    return replace(site, instruction=text, statement=statement)


def lower(dispatch: Dispatch, buffers: Mapping[str, Buffer]) -> Program:
    """Raises `Fault` for what is wrong with every thread alike, and `Unimplemented`."""
    kernel, launch = dispatch.kernel, dispatch.launch
    check_launch(launch, Site(kernel=kernel.name))
    check_budget(
        "bytes of SLM", kernel.slm_bytes, launch.gpu.max_slm_bytes, launch.gpu, Site(kernel=kernel.name)
    )
    lowering = _Lowering(ThreadStart(dispatch, launch, buffers))
    try:
        return lowering.lower()
    except Fault as fault:
        raise Fault(fault.kind, fault.cause, quote(kernel, fault.site)) from None


class _Jump(NamedTuple):
    place: int  # in the code
    undefined: list[int]  # the state of the registers there


class _Lowering:
    def __init__(self, start: ThreadStart) -> None:
        self.start, self.kernel, self.asm = start, start.kernel, Assembler()
        self.file = RegisterFile(self.asm, start.kernel)
        self.first_temporary = self.asm.top
        simd = start.kernel.simd
        self.operands = Operands(self.asm, self.file, simd, prod(start.dispatch.local_range) % simd or simd)
        self.arithmetic = Arithmetic(self.operands, start.kernel.arch)
        self.multiplies = Multiplies(self.operands)
        self.constants = Constants(self.asm, self.file)
        self.sends = SendLowering(self.operands, start.launch, start)
        # An instruction that comes again tells nothing new of what is defined, unless paths have joined.
        self.known: dict[Hashable, list[int] | Term | Constant] = {}
        self.run: list[Term] = []  # the multiplies that are yet to be lowered
        self.run_reads = self.run_writes = self.run_end = 0
        self.known_runs: dict[tuple[Term, ...], list[int]] = {}
        self.labels: dict[int, int] = {}  # the place in the code of each target that has been passed
        self.arrivals: dict[int, list[_Jump]] = {}  # by their target, which is yet to come
        self.starts: list[int] = []  # the place in the code of each instruction from the entry on

    def lower(self) -> Program:
        asm, kernel, start = self.asm, self.kernel, self.start
        poisoning = asm.fill(0, bc.POISON_SLOT, self.first_temporary)
        start.emit(asm, self.file)
        targets = {instruction.targets[0] for instruction in kernel.instructions if instruction.targets}
        for index in range(kernel.entry, len(kernel.instructions)):
            self.starts.append(len(asm.code))
            asm.line = index + 1
            if index in targets:
                self.arrive(index)
            if (instruction := kernel.instructions[index]).opcode not in _IDLE:
                self.add(instruction)
        self.arrive(len(kernel.instructions))
        if self.arrivals:
            raise asm.fault(Kind.MALFORMED, "a branch leaves the kernel's code")
        asm.emit(bc.TRAP)
        code = asm.rows()
        code[:, bc.LINE] = kernel.entry + np.searchsorted(
            self.starts, np.arange(0, code.size, 8), side="right"
        )
        bytecode = asm.finish(code, [] if self.file.needs_poison else [poisoning])
        for buffer in start.passed:
            buffer.granule = self.sends.store_granule
        doubts = [quote(kernel, Site(site.line)) for site in self.file.registers.doubtful_reads[:1]]
        lines, quoter = len(kernel.instructions), partial(quote, kernel)
        return Program(
            start.launch, bytecode, start.memory, lines, doubts, quoter, kernel.name, self.sends.swaps
        )

    def add(self, instruction: Instruction) -> None:
        asm, opcode = self.asm, instruction.opcode
        key = _meaning(instruction)
        if instruction.message:
            key = key, self.sends.shape_of(instruction)
        elif instruction.dst:
            self.sends.note_shape(instruction, instruction.dst)
        known = self.known.get(key)
        if known is None and (known := self.joinable(instruction)):
            self.known[key] = known
        if self.run and type(known) is not Term:
            self.end_run()
        if type(known) is Constant:
            return self.constants.add(known)
        if self.constants.pending:
            self.constants.flush()
        if type(known) is Term:
            return self.extend_run(known)
        if type(known) is list:
            return asm.repeat(known)
        asm.top, first = self.first_temporary, len(asm.code)
        if opcode in _BRANCHES:
            return self.branch(instruction)
        self.translate(instruction)
        self.known[key] = asm.code_since(first)
        return None

    def joinable(self, instruction: Instruction) -> Term | Constant | None:
        if instruction.opcode is Opcode.MOV:
            return self.constants.of_move(instruction)
        return self.multiplies.term(instruction) if instruction.opcode in MULTIPLIES else None

    def translate(self, instruction: Instruction) -> None:
        if instruction.message:
            self.sends.lower(instruction, instruction.message)
        elif instruction.opcode is Opcode.SYNC_BAR:
            self.asm.emit(bc.WAIT)
        elif instruction.opcode is Opcode.ILLEGAL:
            self.asm.emit(bc.TRAP)
        elif instruction.opcode is Opcode.DP4A:
            self.multiplies.lower_dp4a(instruction)
        else:
            self.arithmetic.lower(instruction)

    def extend_run(self, term: Term) -> None:
        run = self.run
        if run and (
            term.shape is not run[0].shape or term.reads & self.run_writes or term.writes & self.run_reads
        ):
            self.end_run()
        run.append(term)
        self.run_end = len(self.starts)
        self.run_reads |= term.reads
        self.run_writes |= term.writes

    def end_run(self) -> None:
        asm, key = self.asm, tuple(self.run)
        if (known := self.known_runs.get(key)) is not None:
            asm.repeat(known)
        else:
            asm.top, first = self.first_temporary, len(asm.code)
            self.multiplies.lower_run(self.run)
            self.known_runs[key] = asm.code_since(first)
        for later in range(self.run_end, len(self.starts)):  # the run's code belongs to its last multiply
            self.starts[later] = len(asm.code)
        self.run.clear()
        self.run_reads = self.run_writes = 0

    def arrive(self, index: int) -> None:
        if self.run:
            self.end_run()
        if self.constants.pending:
            self.constants.flush()
        self.labels[index] = len(self.asm.code)
        for jump, state in self.arrivals.pop(index, ()):
            self.asm.land(jump)
            if self.file.join(state):
                self.known.clear()

    def branch(self, instruction: Instruction) -> None:
        """A thread has one program counter. The lanes of an `if` must agree; any lane repeats a `while`."""
        asm, opcode, target = self.asm, instruction.opcode, instruction.targets[0]
        if opcode is Opcode.IF:
            if target in self.labels:
                raise asm.fault(Kind.MALFORMED, "an if jumps backward")
            if instruction.predicate:
                lanes = self.operands.dispatched(instruction)
                taken = self.operands.exactly(self.operands.predicate(instruction), lanes)
                self.leave(asm.emit(bc.JUMP_UNLESS, a=taken, b=asm.integer(all_lanes(lanes))), target)
            return
        stay = None
        if instruction.predicate:
            if opcode is Opcode.ELSE:
                raise Unimplemented("the simulator has no else under a predicate")
            lanes = 1 if opcode is Opcode.JMPI else self.operands.dispatched(instruction)
            taken = self.operands.exactly(self.operands.predicate(instruction), lanes)
            if opcode is Opcode.WHILE:
                taken = asm.scalar_op(OPCODES["compare", "ne", "s64", 1], taken, bc.ZERO_SLOT)
            stay = asm.emit(bc.JUMP_UNLESS, a=taken, b=asm.integer(1))
        if target in self.labels:
            asm.jump_back(self.labels[target], asm.line - target)
        else:
            self.leave(asm.emit(bc.JUMP), target)
        if stay is not None:
            asm.land(stay)

    def leave(self, jump: int, target: int) -> None:
        self.arrivals.setdefault(target, []).append(_Jump(jump, self.file.snapshot()))
