"""From a problem to its kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Final, Protocol

from gpujit.hw import Gpu
from gpujit.ir.interning import building
from gpujit.kernel import Kernel
from gpujit.lowering import lower
from gpujit.passes.pipeline import Edit
from gpujit.problem import ConvProblem, Primitive, Problem


class Builder(Protocol):
    """What a generator's `builder` module offers. It runs its own pipeline of passes."""

    def build(self, problem: Any, gpu: Gpu, cfg: str = "", edits: Sequence[Edit] = ()) -> Kernel: ...

    def parse_cfg(self, cfg: str, /) -> object:
        """Raises `BadConfig` if `cfg` is malformed."""


# Each is imported on demand: start-up time is a target, and a run often needs only one.


def _conv() -> Builder:
    from gpujit.conv import builder

    return builder


def _conv_v2() -> Builder:
    from gpujit.conv.v2 import builder

    return builder


def _pool() -> Builder:
    from gpujit.pool import builder

    return builder


BUILDERS: Final[dict[Primitive, Callable[[], Builder]]] = {
    Primitive.CONV: _conv,
    Primitive.CONV_V2: _conv_v2,
    Primitive.POOL: _pool,
}


def build_kernel(problem: Problem, gpu: Gpu, cfg: str = "", edits: Sequence[Edit] = ()) -> Kernel:
    """Build the kernel that oneDNN would, given its tiling in `cfg`; with none, our tiler picks.

    The kernel's arguments are those of `lower(problem)`. `edits` leave out passes or add one's own, and keep
    the unedited kernel's tiling. Raises `Declined`, `Unimplemented`, `BadConfig` or `BadEdit`.
    """
    lowered = lower(problem).problem
    builder = BUILDERS[lowered.primitive]()
    with building():
        kernel = builder.build(lowered, gpu, cfg)
        return builder.build(lowered, gpu, kernel.cfg, edits) if edits else kernel


def legal_tilings(problem: Problem, gpu: Gpu, cfg: str = "") -> Iterator[str]:
    """Our tiler's choices, the best first. Only the first generator of convolutions has any to offer."""
    lowered = lower(problem).problem
    if isinstance(lowered, ConvProblem) and not lowered.v2:
        from gpujit.conv import builder

        yield from builder.legal_tilings(lowered, gpu, cfg)


def check_cfg(problem: Problem, cfg: str) -> None:
    """Raise `BadConfig` if `cfg` is malformed for this kind of problem, whatever its shape."""
    primitive = lower(problem).problem.primitive
    BUILDERS[primitive]().parse_cfg(cfg)
    if primitive is Primitive.POOL and any(not word.startswith("cuts=") for word in cfg.split()):
        # Pooling passes over the keys of convolution, but a slip such as `cut=1` is not one of those.
        meant_for = _conv_v2() if "--" in cfg else _conv()
        meant_for.parse_cfg(cfg)
