"""A primitive's launches of machine code, with the fills and copies between them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from gpujit.sim.buffers import Buffer, Copy, Fill
from gpujit.sim.from_isa.lower import lower
from gpujit.sim.from_isa.start import Dispatch
from gpujit.sim.simulation import BaseSimulation, Step


class MachineSimulation(BaseSimulation):
    """Each step sees what the earlier ones wrote. Unwritten outputs and padding are judged after the last."""

    def __init__(self, steps: Sequence[Dispatch | Fill | Copy], buffers: Mapping[str, Buffer]) -> None:
        super().__init__(buffers)
        self.steps = steps

    def lower(self) -> list[Step]:
        return [lower(step, self.buffers) if isinstance(step, Dispatch) else step for step in self.steps]
