"""A primitive's launches of machine code, with the fills and copies between them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Final

from gpujit.isa.checks import Rule, find_violation
from gpujit.isa.kernel import MachineKernel
from gpujit.sim.buffers import Buffer, Copy, Fill
from gpujit.sim.faults import Fault, Kind, Site, Waiver
from gpujit.sim.from_isa.lower import lower, quote
from gpujit.sim.from_isa.start import Dispatch
from gpujit.sim.simulation import BaseSimulation, Step

_KINDS: Final = {
    Rule.REGISTER_COUNT: Kind.REGISTER_BOUNDS,
    Rule.TOKEN_COUNT: Kind.SCOREBOARD,
    Rule.REGION: Kind.ILLEGAL_REGION,
    Rule.MESSAGE_LENGTH: Kind.MALFORMED,
    Rule.SCOREBOARD: Kind.SCOREBOARD,
}
_WAIVABLE: Final = (Kind.SCOREBOARD, Kind.ILLEGAL_REGION)


class MachineSimulation(BaseSimulation):
    """Each step sees what the earlier ones wrote. Unwritten outputs and padding are judged after the last."""

    def __init__(self, steps: Sequence[Dispatch | Fill | Copy], buffers: Mapping[str, Buffer]) -> None:
        super().__init__(buffers)
        self.steps = steps

    def lower(self) -> list[Step]:
        for kernel in dict.fromkeys(step.kernel for step in self.steps if isinstance(step, Dispatch)):
            self._check(kernel)
        return [lower(step, self.buffers) if isinstance(step, Dispatch) else step for step in self.steps]

    def _check(self, kernel: MachineKernel) -> None:
        waived = [rule for rule, kind in _KINDS.items() if kind in _WAIVABLE and Waiver(kind) in self.waivers]
        if violation := find_violation(kernel, waived):
            site = quote(kernel, Site(violation.index + 1))
            raise Fault(_KINDS[violation.rule], f"{violation.rule}: {violation.cause}", site)
