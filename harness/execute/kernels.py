"""The results of a single kernel, ours or a log's, around which we play oneDNN's host code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gpujit.ir.stmt import Stmt
from gpujit.kernel import Kernel, Stage
from gpujit.lowering import lower
from gpujit.problem import Problem
from gpujit.sim import BaseSimulation, Simulation, Site
from harness.execute.host import Bindings, bind_arguments, kernel_name
from harness.execute.judge import Judge
from harness.execute.memory import argument_bytes
from harness.execute.verdict import Verdict
from harness.reference.patterns import Inputs


@dataclass(frozen=True, slots=True)
class KernelWitness:
    """`kernel` gives the layouts, and `simulate` the code that runs on them: IR or instructions."""

    problem: Problem
    kernel: Kernel
    simulate: Callable[[Bindings], BaseSimulation]

    @property
    def buffer_bytes(self) -> int:
        return argument_bytes(self.kernel)

    def buffer_name(self, tensor: str) -> str:
        return kernel_name(self.problem, self.kernel, tensor)

    def simulation(self, inputs: Inputs) -> BaseSimulation:
        return self.simulate(bind_arguments(self.problem, self.kernel, inputs))


class ResultCheck:
    """Judges any number of bodies for one launch. Inputs and the reference are computed once."""

    def __init__(
        self,
        problem: Problem,
        kernel: Kernel,
        *,
        threads: int = 1,
        seed: int = 0,
        libdnnl: str | Path | None = None,
        memory: int | None = None,
        codegen_faults: bool = True,
    ) -> None:
        self.problem, self.kernel, self.codegen_faults = problem, kernel, codegen_faults
        self.judge = Judge(problem, threads=threads, seed=seed, libdnnl=libdnnl, memory=memory)

    def run(self, body: Stmt, final: bool | None = None) -> Verdict:
        """By default only the kernel's own body is `final`, and so held to the GPU's budget."""
        final = body is self.kernel.body if final is None else final
        verdict = self.judge.verdict(self.witness(body, final))
        for name in lower(self.problem).elsewhere:
            verdict.notes.append(f"{name} is not checked: oneDNN computes it with a kernel in OpenCL C")
        return verdict

    def writer_of(self, body: Stmt, tensor: str, coordinate: Sequence[int]) -> Site:
        """The thread and statement that last wrote an output element, named as in a `Mismatch`."""
        return self.judge.writer_of(self.witness(body, final=False), tensor, coordinate)

    def witness(self, body: Stmt, final: bool = True) -> KernelWitness:
        return KernelWitness(self.problem, self.kernel, partial(self._simulate, body, final))

    def _simulate(self, body: Stmt, final: bool, bindings: Bindings) -> Simulation:
        return Simulation(
            body,
            self.kernel.launch,
            bindings.buffers,
            bindings.scalars,
            final,
            codegen_faults=self.codegen_faults,
        )


def check_results(
    problem: Problem,
    kernel: Kernel,
    *,
    stages: Sequence[Stage] | None = None,
    threads: int = 1,
    seed: int = 0,
    libdnnl: str | Path | None = None,
    memory: int | None = None,
    codegen_faults: bool = True,
) -> Verdict:
    """Simulate the final kernel, or each of `stages` up to the first that fails, against the reference.

    `codegen_faults` adds the known faults of oneDNN's code generator, for where its own code is not run.
    """
    check = ResultCheck(
        problem,
        kernel,
        threads=threads,
        seed=seed,
        libdnnl=libdnnl,
        memory=memory,
        codegen_faults=codegen_faults,
    )
    bodies = [stage.body for stage in stages] if stages else [kernel.body]
    for index, body in enumerate(bodies):
        if index == 0 or body is not bodies[index - 1]:
            verdict = check.run(body)
            if verdict.status.is_failure:
                verdict.first_wrong_stage = index if stages else None
                break
    return verdict
