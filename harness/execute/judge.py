"""Judges a run by any witness: our IR, a log's IR or assembly, or a whole primitive of oneDNN's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from gpujit.errors import Unimplemented
from gpujit.problem import Problem
from gpujit.sim import Fault, Outcome, Simulation, Site, warm_up
from harness.execute.buffers import output_shape, reshape_coordinate, user_values
from harness.execute.expectation import shared_expectation
from harness.execute.memory import memory_budget, memory_with_buffers
from harness.execute.values import check_values
from harness.execute.verdict import PARTS, Verdict
from harness.reference import FIRST_ROUND, Round, Tensors, load_reference, output_types
from harness.status import Status
from harness.timing import timed


class Witness(Protocol):
    """Something that claims to compute a problem."""

    @property
    def buffer_bytes(self) -> int:
        """Of all its global memory, with padding and scratch space."""

    def buffer_name(self, tensor: str) -> str:
        """The simulation's name for the buffer of `dst`, `src`, `wei` or `bia`."""

    def simulation(self, inputs: Tensors) -> Simulation:
        """Ready to run on these inputs, bound by `input_buffer`. May raise `Fault` or `Unimplemented`."""


class Judge:
    """Holds any number of witnesses to one problem's reference. `memory` lowers the budget, in bytes."""

    def __init__(
        self,
        problem: Problem,
        *,
        threads: int = 1,
        seed: int = 0,
        libdnnl: str | Path | None = None,
        memory: int | None = None,
    ) -> None:
        self.problem, self.threads = problem, threads
        self.reference = load_reference(libdnnl)
        self.budget = memory_budget(memory)
        self.expectation = shared_expectation(problem, seed, self.reference, self.budget)
        self.seconds = dict.fromkeys(PARTS, 0.0)

    def verdict(self, witness: Witness) -> Verdict:
        try:
            verdict = self._check_whole(witness) if self.fits(witness) else self._skip(witness)
        except Fault as fault:
            verdict = Verdict.of_failure(fault)
        except Unimplemented as lack:
            verdict = Verdict(Status.UNIMPLEMENTED, str(lack), str(lack))
        verdict.reference, verdict.seconds = self.reference.name, dict(self.seconds)
        return verdict

    def fits(self, witness: Witness) -> bool:
        return memory_with_buffers(self.problem, witness.buffer_bytes) <= self.budget

    def simulation(self, witness: Witness, round_: Round = FIRST_ROUND) -> Simulation:
        with timed(self.seconds, "filling"):
            inputs = self.expectation.inputs(round_)
        with timed(self.seconds, "layout"):
            return witness.simulation(inputs)

    def outputs(self, witness: Witness, round_: Round = FIRST_ROUND) -> tuple[Fault | None, Tensors]:
        """What the witness computes, right or wrong. There are no tensors if a fault cut the run short."""
        outcome, got = self._run(witness, self.simulation(witness, round_))
        return outcome.fault, got

    def writer_of(self, witness: Witness, tensor: str, coordinate: Sequence[int]) -> Site:
        """The thread and statement that last wrote an output element, named as in a `Mismatch`."""
        return self._writer(self.simulation(witness), witness.buffer_name(tensor), tensor, coordinate)

    def _writer(self, simulation: Simulation, buffer: str, tensor: str, coordinate: Sequence[int]) -> Site:
        shapes = output_shape(self.problem, tensor), simulation.buffers[buffer].tensor.shape
        with timed(self.seconds, "simulation"):
            return simulation.writer_of(buffer, reshape_coordinate(coordinate, *shapes))

    def _skip(self, witness: Witness) -> Verdict:
        needed = memory_with_buffers(self.problem, witness.buffer_bytes)
        reason = f"Not enough RAM: needs {needed / 2**30:.1f} GiB, and may use {self.budget / 2**30:.1f}"
        return Verdict(Status.SKIPPED, reason)

    def _check_whole(self, witness: Witness) -> Verdict:
        """The first failure on any set of inputs, or else the first pass that can be trusted."""
        with timed(self.seconds, "filling"):
            rounds = self.expectation.plan.rounds()
        verdicts = []
        for round_ in rounds:
            verdict = self._check_round(witness, self.simulation(witness, round_), round_)
            if verdict.status.is_failure:
                if round_.number:
                    verdict.notes.append(f"only {round_} showed this")
                return verdict
            verdicts.append(verdict)
        return next((verdict for verdict in verdicts if verdict.status is Status.PASSED), verdicts[0])

    def _run(self, witness: Witness, simulation: Simulation) -> tuple[Outcome, Tensors]:
        problem = self.problem
        warm_up()
        with timed(self.seconds, "simulation"):
            outcome = simulation.run(self.threads)
        if outcome.fault and not outcome.outputs:
            return outcome, {}
        with timed(self.seconds, "layout"):
            got = {
                name: user_values(outcome.outputs[witness.buffer_name(name)], kind).reshape(
                    output_shape(problem, name)
                )
                for name, kind in output_types(problem).items()
            }
        return outcome, got

    def _check_round(self, witness: Witness, simulation: Simulation, round_: Round) -> Verdict:
        problem = self.problem
        outcome, got = self._run(witness, simulation)
        if outcome.fault and not got:
            return replace(Verdict.of_failure(outcome.fault), notes=outcome.notes)
        with timed(self.seconds, "reference"):
            expected = self.expectation.outputs(round_, self.threads)
        with timed(self.seconds, "comparison"):
            values = check_values(problem, self.expectation.inputs(round_), got, self.reference, expected)
        if outcome.fault or values.mismatches:
            verdict = Verdict.of_failure(outcome.fault, values.mismatches)
        else:
            verdict = Verdict(values.status, values.reason)
        if values.mismatches and not outcome.fault:
            wrong = values.mismatches[0]
            buffer = witness.buffer_name(wrong.tensor)
            verdict.site = site = self._writer(simulation, buffer, wrong.tensor, wrong.first[0].coordinate)
            if site.thread:
                verdict.reason += f", written by {site.thread} at IR line {site.line}"
        return replace(verdict, notes=outcome.notes, blame=values.blame, checked_share=1.0)
