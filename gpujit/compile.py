"""From a problem to its kernel."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType

from gpujit.hw import Gpu
from gpujit.ir.interning import building
from gpujit.kernel import Kernel
from gpujit.problem import PoolProblem, Problem


def build_kernel(problem: Problem, gpu: Gpu, cfg: str = "") -> Kernel:
    """Build the kernel that oneDNN would, given its tiling in `cfg`; with none, our tiler picks.

    Raises `Declined`, `Unimplemented` or `BadConfig`.
    """
    builder = _builder_of(problem)
    with building():
        kernel: Kernel = builder.build(problem, gpu, cfg)
    return kernel


def check_cfg(problem: Problem, cfg: str) -> None:
    """Raise `BadConfig` if `cfg` is malformed for this kind of problem, whatever its shape."""
    _builder_of(problem).parse_cfg(cfg)
    if isinstance(problem, PoolProblem) and any(not word.startswith("cuts=") for word in cfg.split()):
        # Pooling passes over the keys of convolution, but a slip such as `cut=1` is not one of those.
        import_module(f"gpujit.{'conv.v2' if '--' in cfg else 'conv'}.builder").parse_cfg(cfg)


def _builder_of(problem: Problem) -> ModuleType:
    # Imported on demand: start-up time is a target, and a run often needs only one builder.
    package = "pool" if isinstance(problem, PoolProblem) else "conv.v2" if problem.v2 else "conv"
    return import_module(f"gpujit.{package}.builder")
