"""How much memory a result check takes, known before anything is allocated."""

from __future__ import annotations

import os
from math import prod
from typing import Final

from gpujit.kernel import Kernel
from gpujit.problem import ConvProblem, Problem

_PROCESS_BYTES: Final = 300 << 20
_COPIES: Final = (
    3  # of each tensor as f32: logical values, the kernel's buffer, and the reference or a shadow
)


def memory_needed(problem: Problem, kernel: Kernel | None = None) -> int:
    """In bytes, for a case that passes. With a kernel, the padding of its layouts counts too."""
    shapes = [
        problem.src_shape,
        problem.dst_shape,
        *([problem.wei_shape] if isinstance(problem, ConvProblem) else []),
    ]
    element = max(4, problem.src_type.size)
    logical = element * sum(map(prod, shapes))
    padded = sum(argument.layout.size_bytes() for argument in kernel.arguments.values()) if kernel else 0
    return _PROCESS_BYTES + _COPIES * max(logical, padded)


def memory_available() -> int:
    """Half of the machine, since a failing case is run again and compared in f64."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
