"""The results of a whole primitive of oneDNN's: all that it launched on the stand-in device, simulated."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Final

from gpujit import sim
from gpujit.errors import Unimplemented
from gpujit.hw import Arch
from gpujit.ir.types import F16
from gpujit.isa.elf import read_kernel
from gpujit.isa.instruction import Opcode
from gpujit.isa.kernel import BadMachineCode, MachineKernel
from gpujit.kernel import Triple
from gpujit.problem import Problem
from gpujit.sim import Buffer, Fault, Kind, MachineSimulation, Pointer, Tensor
from harness.execute.buffers import input_buffer
from harness.execute.judge import Judge
from harness.execute.verdict import Verdict
from harness.onednn.recording import Address, Copy, Fill, Launch, RecordedPrimitive, Step
from harness.onednn.releases import version_number
from harness.reference import output_types
from harness.reference.patterns import Inputs
from harness.status import Status

_SUMS_IN_F32_SINCE: Final = (3, 13)


@dataclass(frozen=True)
class PrimitiveWitness:
    """Only `outputs` are judged. The problem's other outputs are memory like oneDNN's own."""

    problem: Problem
    primitive: RecordedPrimitive
    outputs: Collection[str]

    @property
    def buffer_bytes(self) -> int:
        return sum(self.primitive.sizes.values())

    def buffer_name(self, tensor: str) -> str:
        return tensor

    def simulation(self, inputs: Inputs) -> MachineSimulation:
        return MachineSimulation(
            self.steps, {name: self._buffer(name, inputs) for name in self.primitive.sizes}
        )

    @cached_property
    def steps(self) -> list[sim.Dispatch | sim.Fill | sim.Copy]:
        steps = [step for step in self.primitive.steps if not _is_opencl_c(step)]
        return [_translate(step, self.primitive.gpu.arch) for step in steps]

    def _buffer(self, name: str, inputs: Inputs) -> Buffer:
        described, is_written = self.primitive.tensors.get(name), name in self.problem.outputs
        if described is None or (is_written and name not in self.outputs):
            return Buffer.scratch(self.primitive.sizes[name])
        tensor = Tensor(described.layout, described.shape)
        if name in inputs:  # for an output, what a sum adds to
            return replace(input_buffer(tensor, inputs[name]), is_output=is_written)
        return Buffer(tensor, None, is_output=True)


def check_primitive(
    problem: Problem,
    primitive: RecordedPrimitive,
    *,
    threads: int = 1,
    seed: int = 0,
    libdnnl: str | Path | None = None,
    memory: int | None = None,
) -> Verdict:
    """Simulate the machine code of every launch, in order, and hold the outputs to the reference."""
    notes = []
    if _sums_in_f16_by_design(primitive):
        problem = replace(problem, attrs=replace(problem.attrs, acc_mode="f16"))
        notes.append(
            f"oneDNN {primitive.version} sums these products in f16, so the inputs keep such sums exact"
        )
    judge = Judge(problem, threads=threads, seed=seed, libdnnl=libdnnl, memory=memory)
    checked = output_types(problem)
    unchecked = [name for name in problem.outputs if name not in checked]
    # Leaving out a kernel is harmless only if it can write nothing but outputs that nobody checks.
    read_only = {name for name in primitive.tensors if name not in problem.outputs}
    helpers = [launch for launch in primitive.launches if _is_opencl_c(launch)]
    if needed := [launch.name for launch in helpers if not _memories(launch) <= read_only.union(unchecked)]:
        verdict = _check_without_values(judge, PrimitiveWitness(problem, primitive, ()), needed[0])
    else:
        verdict = judge.verdict(PrimitiveWitness(problem, primitive, checked))
        notes += [
            f"{name} is not checked: oneDNN computes it with a kernel in OpenCL C" for name in unchecked
        ]
    return replace(verdict, notes=[*verdict.notes, *notes])


def _sums_in_f16_by_design(primitive: RecordedPrimitive) -> bool:
    """Older releases do in any accumulation mode (`get_accumulation_type` in conv/jit/plan.cpp).

    Inputs that show it would fail each of their f16 kernels without dpas, and so hide every other fault.
    """
    if version_number(primitive.version) >= _SUMS_IN_F32_SINCE:
        return False
    try:
        kernels = [_decoded(launch.elf, primitive.gpu.arch) for launch in primitive.launches if launch.elf]
    except (Fault, Unimplemented):
        return False  # the judge reports it
    return any(
        instruction.opcode is Opcode.MAD and instruction.dst and instruction.dst.type is F16
        for kernel in kernels
        for instruction in kernel.instructions
    )


def _check_without_values(judge: Judge, witness: PrimitiveWitness, helper: str) -> Verdict:
    """The generated kernels still run, so that a stray access or a race cannot hide behind the skip."""
    skipped = Verdict(Status.SKIPPED, f"the results depend on {helper}, which is OpenCL C")
    try:
        fault = judge.simulation(witness).run(judge.threads).fault if judge.fits(witness) else None
    except Fault as malformed:
        fault = malformed
    except Unimplemented as lack:
        return Verdict(Status.UNIMPLEMENTED, str(lack), str(lack))
    return Verdict.of_failure(fault) if fault else skipped


def _is_opencl_c(step: Step) -> bool:
    return isinstance(step, Launch) and not step.elf


def _memories(launch: Launch) -> set[str]:
    return {argument.memory for argument in launch.arguments if isinstance(argument, Address)}


def _translate(step: Step, arch: Arch) -> sim.Dispatch | sim.Fill | sim.Copy:
    match step:
        case Fill(target, pattern, size):
            return sim.Fill(Pointer(*target), pattern, size)
        case Copy(target, source, size):
            return sim.Copy(Pointer(*target), Pointer(*source), size)
    kernel = _decoded(step.elf, arch)
    # Left to the driver, a group is at least one whole thread.
    ranges = _triple(step.global_range), _triple(step.local_range or (kernel.simd,))
    arguments = [Pointer(*given) if isinstance(given, Address) else given for given in step.arguments]
    return sim.Dispatch(kernel, *ranges, arguments)


@lru_cache(maxsize=16)  # clearing and reordering kernels recur
def _decoded(elf: bytes, arch: Arch) -> MachineKernel:
    try:
        return read_kernel(elf, arch)
    except BadMachineCode as error:
        raise Fault(Kind.MALFORMED, str(error)) from None


def _triple(sizes: tuple[int, ...]) -> Triple:
    x, y, z, *_ = (*sizes, 1, 1)
    return x, y, z
