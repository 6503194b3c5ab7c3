"""Mends a fault of oneDNN's in what it launches. A `Repair` cannot, as the IR is right."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Final, TypeAlias

from gpujit.isa.kernel import MachineKernel
from gpujit.sim import BaseSimulation, Buffer, Dispatch, MachineSimulation
from harness.execute import Witness
from harness.findings import mends
from harness.reference.patterns import Inputs
from harness.trials.trial import Trial

Patch: TypeAlias = Callable[[MachineSimulation], MachineSimulation]

_MOST_PADDING: Final = 4  # channels that are counted in eights, and laid out in blocks of 32


def _in_each_kernel(mend: Callable[[MachineKernel], MachineKernel]) -> Patch:
    def patch(simulation: MachineSimulation) -> MachineSimulation:
        mended = cache(mend)  # so that a kernel that is launched twice is checked once
        steps = [
            replace(step, kernel=mended(step.kernel)) if isinstance(step, Dispatch) else step
            for step in simulation.steps
        ]
        return MachineSimulation(steps, simulation.buffers)

    return patch


def _lengthen_scratchpad(simulation: MachineSimulation) -> MachineSimulation:
    """Room for the last thing in it to grow. Whatever else it holds stays where it is."""
    buffers = dict(simulation.buffers)
    if "scratchpad" in buffers:
        buffers["scratchpad"] = Buffer.scratch(_MOST_PADDING * buffers["scratchpad"].size)
    return MachineSimulation(simulation.steps, buffers)


PATCHES: Final[Mapping[str, Patch]] = {
    "read-high-halves": _in_each_kernel(mends.read_high_halves),
    "skip-shuffles": _in_each_kernel(mends.skip_shuffles),
    "clamp-past-nan": _in_each_kernel(mends.clamp_past_nan),
    "divide-exactly": _in_each_kernel(mends.divide_exactly),
    "divide-negatives-exactly": _in_each_kernel(mends.divide_negatives_exactly),
    "wait-around-pairs": _in_each_kernel(mends.wait_around_pairs),
    "wait-for-earlier-readers": _in_each_kernel(mends.wait_for_earlier_readers),
    "meet-after-last-multiply": _in_each_kernel(mends.meet_after_last_multiply),
    "state-filled-registers": _in_each_kernel(mends.state_filled_registers),
    "spread-rows-of-bytes": _in_each_kernel(mends.spread_rows_of_bytes),
    "lengthen-scratchpad": _lengthen_scratchpad,
}
"""By the name that a rule gives as `patch`."""


def patched(trial: Trial, name: str) -> Trial | None:
    """None if there is no kernel. Trials of other cases that it makes have the patch too."""
    if trial.witness is None:
        return None
    again = trial.run_by(_Patched(trial.witness, PATCHES[name]))
    if maker := trial.maker:
        again.maker = lambda variant: patched(made := maker(variant), name) or made
    return again


@dataclass(frozen=True, slots=True)
class _Patched:
    witness: Witness
    patch: Patch

    @property
    def buffer_bytes(self) -> int:
        return self.witness.buffer_bytes

    def buffer_name(self, tensor: str) -> str:
        return self.witness.buffer_name(tensor)

    def simulation(self, inputs: Inputs) -> BaseSimulation:
        simulation = self.witness.simulation(inputs)
        if not isinstance(simulation, MachineSimulation):
            return simulation
        mended = self.patch(simulation)
        mended.waivers = simulation.waivers  # a case may have a harmless fault beside this one
        return mended
