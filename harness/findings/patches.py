"""Mends a fault of oneDNN's emitters in the machine code itself. A `Repair` cannot, as the IR is right."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Final, TypeAlias

from gpujit.isa.instruction import TYPES, File, Immediate, Instruction, Opcode, Pipe, Register, Scoreboard
from gpujit.isa.kernel import MachineKernel
from gpujit.sim import BaseSimulation, Dispatch, MachineSimulation
from harness.execute import Witness
from harness.reference import Tensors
from harness.status import Status
from harness.trials.trial import Trial

Patch: TypeAlias = Callable[[MachineKernel], MachineKernel]

_TIE_BITS: Final = 0x1FFFF
_WAIT_FOR_ALL: Final = Instruction(Opcode.SYNC_ALLWR, scoreboard=Scoreboard(1, Pipe.ALL))


def _read_high_halves(kernel: MachineKernel) -> MachineKernel:
    """`planEmulatedHalveFloat` rounds f32 to bf16 in steps. An `and` tests the floats for ties, a `mov` takes
    their high halves, and an `add` under the test's flag rounds those up. The last two can miss the floats.
    """
    code = list(kernel.instructions)
    tested: dict[int, Register] = {}  # by flag
    moves: dict[Register | None, int] = {}  # the latest to each destination
    for index, step in enumerate(kernel.instructions):
        if step.condition:
            tested.pop(step.flag, None)
            if floats := _tested_for_ties(step):
                tested[step.flag] = floats
        elif step.opcode is Opcode.MOV:
            moves[step.dst] = index
        elif step.opcode is Opcode.ADD and step.predicate and step.flag in tested and step.dst in moves:
            floats, halves = tested[step.flag], step.sources[0]
            if isinstance(halves, Register) and halves.type is TYPES["uw"]:
                right = halves._replace(number=floats.number, offset=floats.offset + halves.type.size)
                for at in (moves[step.dst], index):
                    code[at] = code[at]._replace(sources=(right, *code[at].sources[1:]))
    return replace(kernel, instructions=tuple(code))


def _tested_for_ties(step: Instruction) -> Register | None:
    match step.opcode, step.sources:
        case Opcode.AND, (Register(file=File.GRF) as floats, Immediate(bits=bits)) if bits == _TIE_BITS:
            return floats
    return None


def _wait_around_pairs(kernel: MachineKernel) -> MachineKernel:
    """nGEN's `DependencyRegion` misses the first two sources of three, if they are two lanes side by side."""
    code: list[Instruction] = []
    moved = []  # the new index of each instruction, or of the wait before it
    for step in kernel.instructions:
        moved.append(len(code))
        is_pair = step.lanes == 2 and len(step.sources) == 3
        code += (_WAIT_FOR_ALL, step, _WAIT_FOR_ALL) if is_pair else (step,)
    moved.append(len(code))
    retargeted = [step._replace(targets=tuple(moved[target] for target in step.targets)) for step in code]
    return replace(kernel, instructions=tuple(retargeted), entry=moved[kernel.entry], statements=())


PATCHES: Final[Mapping[str, Patch]] = {
    "read-high-halves": _read_high_halves,
    "wait-around-pairs": _wait_around_pairs,
}
"""By the name that a rule gives as `patch`."""


def is_right_once_patched(trial: Trial, name: str) -> bool:
    if trial.witness is None:
        return False
    verdict = trial.bench.judge(trial.variant.problem).verdict(_Patched(trial.witness, PATCHES[name]))
    return verdict.status in (Status.PASSED, Status.MISTRUSTED)


@dataclass(frozen=True, slots=True)
class _Patched:
    witness: Witness
    patch: Patch

    @property
    def buffer_bytes(self) -> int:
        return self.witness.buffer_bytes

    def buffer_name(self, tensor: str) -> str:
        return self.witness.buffer_name(tensor)

    def simulation(self, inputs: Tensors) -> BaseSimulation:
        simulation = self.witness.simulation(inputs)
        if not isinstance(simulation, MachineSimulation):
            return simulation
        steps = [
            replace(step, kernel=self.patch(step.kernel)) if isinstance(step, Dispatch) else step
            for step in simulation.steps
        ]
        return MachineSimulation(steps, simulation.buffers)
