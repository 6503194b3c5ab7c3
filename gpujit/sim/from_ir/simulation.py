"""One launch of a kernel's IR."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Final

from gpujit.ir.printer import format_stmt
from gpujit.ir.stmt import Stmt
from gpujit.kernel import Launch
from gpujit.sim.buffers import Buffer
from gpujit.sim.faults import Fault, Site, shortened
from gpujit.sim.from_ir.lower import Lowering
from gpujit.sim.program import Program, check_budget, check_launch
from gpujit.sim.simulation import BaseSimulation

_MAX_SLM_BYTES: Final = 4 << 20  # for stages whose buffers are not merged yet


class Simulation(BaseSimulation):
    """One body on given arguments. Only a `final` one is held to the GPU's registers and SLM.

    Without `codegen_faults`, the IR means what it says even where oneDNN's code generator gets it wrong.
    """

    def __init__(
        self,
        body: Stmt,
        launch: Launch,
        buffers: Mapping[str, Buffer],
        scalars: Mapping[str, float] | None = None,
        final: bool = True,
        codegen_faults: bool = True,
    ) -> None:
        super().__init__(buffers)
        self.body, self.launch, self.scalars = body, launch, scalars or {}
        self.final, self.codegen_faults = final, codegen_faults

    def lower(self) -> list[Program]:
        launch, gpu, quote = self.launch, self.launch.gpu, _Quoter(self.body)
        check_launch(launch, Site())
        types = {name: buffer.tensor.layout.type for name, buffer in self.buffers.items()}
        lowering = Lowering(launch, types, self.scalars, self.codegen_faults)
        try:
            bytecode = lowering.lower(self.body)
            slm = sum(buffer.slm_size or 0 for buffer in lowering.buffers)
            check_budget(
                "bytes of SLM", slm, gpu.max_slm_bytes if self.final else _MAX_SLM_BYTES, gpu, Site()
            )
            if self.final:
                peak, line = lowering.register_peak
                check_budget("bytes of registers", peak, launch.regs * gpu.grf_size, gpu, Site(line))
        except Fault as fault:
            raise Fault(fault.kind, fault.cause, quote(fault.site)) from None
        doubts = lowering.registers.doubtful_reads
        return [Program(launch, bytecode, lowering.buffers, lowering.asm.line, doubts, quote)]


class _Quoter:
    """Prints the body only if a fault needs a line of it."""

    def __init__(self, body: Stmt) -> None:
        self.body = body

    @cached_property
    def lines(self) -> list[str]:
        try:
            return format_stmt(self.body).split("\n")
        except RecursionError:
            return []

    def __call__(self, site: Site) -> Site:
        if not 0 < site.line <= len(self.lines):
            return site
        return replace(site, statement=shortened(self.lines[site.line - 1].strip()))
