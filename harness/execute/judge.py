"""Judges a run by any witness: our IR, a log's IR or assembly, or a whole primitive of oneDNN's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Final, Protocol

from gpujit.errors import Unimplemented
from gpujit.problem import Problem
from gpujit.sim import BaseSimulation, Fault, MachineSimulation, Outcome, Site, warm_up
from gpujit.sim.sampling import CannotSample
from harness.execute.buffers import find_writer, output_shape, user_values
from harness.execute.expectation import shared_expectation
from harness.execute.memory import PROCESS_BYTES, memory_budget, memory_for_weights, memory_with_buffers
from harness.execute.sampling import SampleCheck, sampled_inputs
from harness.execute.values import check_values
from harness.execute.verdict import PARTS, Verdict
from harness.reference import FIRST_ROUND, Round, Tensors, load_reference, output_types
from harness.reference.compute import ARBITER
from harness.reference.patterns import Inputs
from harness.status import Status
from harness.timing import timed

_LEAST_ROOM: Final = 32 << 20


class Witness(Protocol):
    """Something that claims to compute a problem."""

    @property
    def buffer_bytes(self) -> int:
        """Of all its global memory, with padding and scratch space."""

    def buffer_name(self, tensor: str) -> str:
        """The simulation's name for the buffer of `dst`, `src`, `wei` or `bia`."""

    def simulation(self, inputs: Inputs) -> BaseSimulation:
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
        self.problem, self.threads, self.seed = problem, threads, seed
        self.reference = load_reference(libdnnl)
        self.budget = memory_budget(memory)
        self.expectation = shared_expectation(problem, seed, self.reference, self.budget)
        self.seconds = dict.fromkeys(PARTS, 0.0)

    def verdict(self, witness: Witness) -> Verdict:
        try:
            verdict = self._check(witness)
        except Fault as fault:
            verdict = Verdict.of_failure(fault)
        except Unimplemented as lack:
            verdict = Verdict(Status.UNIMPLEMENTED, str(lack), str(lack))
        return replace(
            verdict, reference=verdict.reference or self.reference.name, seconds=dict(self.seconds)
        )

    def fits(self, witness: Witness) -> bool:
        return memory_with_buffers(self.problem, witness.buffer_bytes) <= self.budget

    def simulation(self, witness: Witness, round_: Round = FIRST_ROUND) -> BaseSimulation:
        with timed(self.seconds, "filling"):
            inputs = self.expectation.inputs(round_)
        with timed(self.seconds, "layout"):
            return witness.simulation(inputs)

    def outputs(self, witness: Witness, round_: Round = FIRST_ROUND) -> tuple[Fault | None, Tensors]:
        """What the witness computes, right or wrong. There are no tensors if a fault cut the run short."""
        return self.outputs_on(witness, self.expectation.inputs(round_))

    def outputs_on(self, witness: Witness, inputs: Inputs) -> tuple[Fault | None, Tensors]:
        outcome, got = self._run(witness, witness.simulation(inputs))
        return outcome.fault, got

    def writer_of(self, witness: Witness, tensor: str, coordinate: Sequence[int]) -> Site:
        """The thread and statement that last wrote an output element, named as in a `Mismatch`."""
        return self._writer(self.simulation(witness), witness, tensor, coordinate)

    def _writer(
        self, simulation: BaseSimulation, witness: Witness, tensor: str, coordinate: Sequence[int]
    ) -> Site:
        with timed(self.seconds, "simulation"):
            return find_writer(
                simulation, witness.buffer_name(tensor), output_shape(self.problem, tensor), coordinate
            )

    def _draws_noise(self, simulation: BaseSimulation) -> bool:
        return self.problem.attrs.stochastic and isinstance(simulation, MachineSimulation)

    def _check(self, witness: Witness) -> Verdict:
        if self.fits(witness):
            try:
                return self._check_whole(witness)
            except MemoryError:  # a limit on address space is hard to foresee
                self.expectation.forget()
        return self._check_sample(witness)

    def _check_sample(self, witness: Witness) -> Verdict:
        problem, needed = self.problem, memory_with_buffers(self.problem, witness.buffer_bytes)
        shortage = f"Not enough RAM: needs {needed / 2**30:.1f} GiB, and may use {self.budget / 2**30:.1f}"
        if (room := self.budget - PROCESS_BYTES - memory_for_weights(problem)) < _LEAST_ROOM:
            return Verdict(Status.SKIPPED, f"{shortage}, which is too little for a sample as well")
        with timed(self.seconds, "filling"):
            inputs = sampled_inputs(self.expectation.plan, self.seed, room)
        with timed(self.seconds, "layout"):
            simulation = witness.simulation(inputs)
        check = SampleCheck(problem, inputs, witness.buffer_name, self.seed, room, self.seconds)
        try:
            verdict = check.verdict(simulation, self._draws_noise(simulation))
        except CannotSample as obstacle:
            if fault := simulation.probe_addresses():
                return Verdict.of_failure(fault)
            return Verdict(Status.SKIPPED, f"{shortage}; no sample will do, as {obstacle}")
        return replace(verdict, reference=ARBITER.name)

    def _check_whole(self, witness: Witness) -> Verdict:
        """The first failure on any set of inputs, or else the first pass that can be trusted."""
        with timed(self.seconds, "filling"):
            rounds = self.expectation.plan.rounds()
        simulation, verdicts = self.simulation(witness), []
        for round_ in rounds:
            if round_ != FIRST_ROUND:
                simulation = simulation.with_buffers(self.simulation(witness, round_).buffers)
            verdict = self._check_round(witness, simulation, round_)
            if verdict.status.is_failure:
                if round_ != FIRST_ROUND:
                    verdict.notes.append(f"only {round_} showed this")
                return verdict
            verdicts.append(verdict)
        return next((verdict for verdict in verdicts if verdict.status is Status.PASSED), verdicts[0])

    def _run(self, witness: Witness, simulation: BaseSimulation) -> tuple[Outcome, Tensors]:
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

    def _check_round(self, witness: Witness, simulation: BaseSimulation, round_: Round) -> Verdict:
        problem = self.problem
        outcome, got = self._run(witness, simulation)
        if outcome.fault and not got:
            return replace(Verdict.of_failure(outcome.fault), notes=outcome.notes)
        inputs, any_noise = self.expectation.inputs(round_), self._draws_noise(simulation)
        with timed(self.seconds, "reference"):
            expected = None if any_noise else self.expectation.outputs(round_, self.threads)
        with timed(self.seconds, "comparison"):
            values = check_values(problem, inputs, got, self.reference, expected, any_noise)
        if outcome.fault or values.mismatches:
            verdict = Verdict.of_failure(outcome.fault, values.mismatches)
        else:
            verdict = Verdict(values.status, values.reason)
        if values.mismatches and not outcome.fault:
            wrong = values.mismatches[0]
            verdict.name_writer(self._writer(simulation, witness, wrong.tensor, wrong.first[0].coordinate))
        return replace(verdict, notes=outcome.notes, blame=values.blame, checked_share=1.0)
