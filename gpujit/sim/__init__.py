"""A checking simulator, for IR of any stage (`Simulation`) and for machine code (`MachineSimulation`)."""

from gpujit.sim.buffers import Buffer, Copy, Fill, Pointer
from gpujit.sim.faults import Fault, Kind, Site, Thread
from gpujit.sim.from_ir.simulation import Simulation
from gpujit.sim.from_isa.simulation import MachineSimulation
from gpujit.sim.from_isa.start import Dispatch
from gpujit.sim.machine.loader import compiled_machine as warm_up
from gpujit.sim.simulation import BaseSimulation, Outcome
from gpujit.sim.tensors import Tensor

__all__ = [
    "BaseSimulation",
    "Buffer",
    "Copy",
    "Dispatch",
    "Fault",
    "Fill",
    "Kind",
    "MachineSimulation",
    "Outcome",
    "Pointer",
    "Simulation",
    "Site",
    "Tensor",
    "Thread",
    "warm_up",
]
