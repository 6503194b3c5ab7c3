"""A checking simulator for IR of any stage: `Simulation(body, launch, buffers).run()`."""

from gpujit.sim.faults import Fault, Kind, Site, Thread
from gpujit.sim.loader import compiled_machine as warm_up
from gpujit.sim.run import Buffer
from gpujit.sim.simulation import Outcome, Simulation
from gpujit.sim.tensors import Tensor

__all__ = ["Buffer", "Fault", "Kind", "Outcome", "Simulation", "Site", "Tensor", "Thread", "warm_up"]
