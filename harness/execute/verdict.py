"""From a problem and its kernel to the verdict on the kernel's results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Final

from gpujit.errors import Unimplemented
from gpujit.ir.stmt import Stmt
from gpujit.kernel import Kernel, Stage
from gpujit.problem import PoolProblem, Problem
from gpujit.sim import Fault, Simulation, Site, warm_up
from harness.execute.host import Bindings, bind_arguments, hollow_arguments, kernel_name, user_outputs
from harness.execute.memory import memory_available, memory_needed
from harness.execute.values import check_values
from harness.reference import Tensors, load_reference, make_inputs
from harness.status import Status
from harness.timing import timed

PARTS: Final = ("filling", "layout", "simulation", "reference", "comparison")
WRONG_VALUES: Final = "wrong-values"


@dataclass(slots=True)
class Verdict:
    status: Status
    reason: str = ""
    kind: str = ""  # of a failure, for grouping: a `gpujit.sim.Kind`, or WRONG_VALUES
    notes: list[str] = field(default_factory=list)
    mismatch: list[dict[str, Any]] | None = None  # a `Mismatch` for each wrong output
    site: Site | None = None  # of the fault, or the thread and statement that wrote the first wrong element
    blame: str = ""  # as in `ValueCheck`
    reference: str = ""  # the library and its version
    first_wrong_stage: int | None = None  # an index into the stages that were asked for
    seconds: dict[str, float] = field(default_factory=dict)  # by PARTS

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def check_results(
    problem: Problem,
    kernel: Kernel,
    *,
    stages: Sequence[Stage] | None = None,
    threads: int = 1,
    seed: int = 0,
    libdnnl: str | Path | None = None,
) -> Verdict:
    """Simulate the final kernel, or each of `stages` up to the first that fails, against the reference."""
    check = ResultCheck(problem, kernel, threads=threads, seed=seed, libdnnl=libdnnl)
    bodies = [stage.body for stage in stages] if stages else [kernel.body]
    for index, body in enumerate(bodies):
        if index == 0 or body is not bodies[index - 1]:
            verdict = check.run(body)
            if verdict.status.is_failure:
                verdict.first_wrong_stage = index if stages else None
                break
    return verdict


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
    ) -> None:
        self.problem, self.kernel, self.threads, self.seed = problem, kernel, threads, seed
        self.reference = load_reference(libdnnl)
        self.seconds = dict.fromkeys(PARTS, 0.0)
        self._inputs: Tensors = {}
        self._expected: Tensors | None = None
        self._bindings: Bindings | None = None

    def simulation(self, body: Stmt, final: bool = False) -> Simulation:
        if self._bindings is None:
            with timed(self.seconds, "filling"):
                self._inputs = make_inputs(self.problem, self.seed)
            with timed(self.seconds, "layout"):
                self._bindings = bind_arguments(self.problem, self.kernel, self._inputs)
        return Simulation(body, self.kernel.launch, self._bindings.buffers, self._bindings.scalars, final)

    def writer_of(self, body: Stmt, tensor: str, coordinate: Sequence[int]) -> Site:
        """The thread and statement that last wrote an output element, named as in a `Mismatch`."""
        absent = [0] * (5 - len(coordinate)) * isinstance(self.problem, PoolProblem)
        at = (*coordinate[:2], *absent, *coordinate[2:])
        return self.simulation(body).writer_of(kernel_name(self.kernel, tensor), at)

    def run(self, body: Stmt, final: bool | None = None) -> Verdict:
        """By default only the kernel's own body is `final`, and so held to the GPU's budget."""
        final = body is self.kernel.body if final is None else final
        needed, available = memory_needed(self.problem, self.kernel), memory_available()
        try:
            if needed > available:
                reason = (
                    f"Not enough RAM: needs {needed / 2**30:.1f} GiB, and may use {available / 2**30:.1f}"
                )
                verdict = self._probe(body, final) or Verdict(Status.SKIPPED, reason)
            else:
                verdict = self._judge(self.simulation(body, final))
        except Fault as fault:
            verdict = Verdict(Status.FAILED, str(fault), fault.kind)
        except Unimplemented as lack:
            verdict = Verdict(Status.UNIMPLEMENTED, str(lack), str(lack))
        verdict.reference, verdict.seconds = self.reference.name, dict(self.seconds)
        return verdict

    def _probe(self, body: Stmt, final: bool) -> Verdict | None:
        """Offsets overflow only in tensors too large to simulate, so these get their addresses checked."""
        hollow = hollow_arguments(self.problem, self.kernel, body)
        with timed(self.seconds, "simulation"):
            fault = Simulation(
                body, self.kernel.launch, hollow.buffers, hollow.scalars, final
            ).probe_addresses()
        return Verdict(Status.FAILED, str(fault), fault.kind, site=fault.site) if fault else None

    def _judge(self, simulation: Simulation) -> Verdict:
        warm_up()
        with timed(self.seconds, "simulation"):
            outcome = simulation.run(self.threads)
        verdict = Verdict(Status.FAILED, notes=outcome.notes)
        if outcome.outputs:
            with timed(self.seconds, "layout"):
                got = user_outputs(self.problem, self.kernel, outcome.outputs)
            with timed(self.seconds, "reference"):
                reference = replace(self.reference, threads=self.threads)
                self._expected = self._expected or reference.compute(self.problem, self._inputs)
            with timed(self.seconds, "comparison"):
                values = check_values(self.problem, self._inputs, got, self.reference, self._expected)
            verdict.status, verdict.reason, verdict.blame = values.status, values.reason, values.blame
            verdict.mismatch = [asdict(mismatch) for mismatch in values.mismatches] or None
            if values.mismatches and not outcome.fault:
                wrong = values.mismatches[0]
                with timed(self.seconds, "simulation"):
                    site = self.writer_of(simulation.body, wrong.tensor, wrong.first[0].coordinate)
                verdict.kind, verdict.site = WRONG_VALUES, site
                verdict.reason += f", written by {site.thread} at IR line {site.line}" * bool(site.line)
        if fault := outcome.fault:
            verdict.reason = "; ".join([str(fault), *[verdict.reason] * bool(verdict.mismatch)])
            verdict.status, verdict.kind, verdict.site = Status.FAILED, fault.kind, fault.site
        return verdict
