"""How much memory a result check takes, and how much there is, known before anything is allocated."""

from __future__ import annotations

import os
import resource
from collections.abc import Iterator
from functools import cache
from math import prod
from pathlib import Path
from typing import Final

from gpujit.kernel import Kernel
from gpujit.problem import Problem

PROCESS_BYTES: Final = 300 << 20
# Of each tensor as f32: the logical values, the kernel's buffer, and the reference or a shadow.
_COPIES: Final = 3
_WEIGHT_BYTES: Final = 8  # for each, beside its buffer: its value, and a copy while that is drawn or packed
_MACHINE_SHARE: Final = 0.8  # the rest is for the system and the user's other programs
_OWN_PROCESS: Final = Path("/proc/self")
_CGROUPS: Final = Path("/sys/fs/cgroup")


def memory_needed(problem: Problem, kernel: Kernel | None = None) -> int:
    """In bytes, to check every output. With a kernel, the padding of its layouts counts too."""
    return memory_with_buffers(problem, argument_bytes(kernel) if kernel else 0)


def argument_bytes(kernel: Kernel) -> int:
    return sum(argument.layout.size_bytes() for argument in kernel.arguments.values())


def memory_with_buffers(problem: Problem, buffer_bytes: int) -> int:
    shapes = [tensor.shape for tensor in problem.tensors.values()]
    logical = max(4, problem.src_type.size) * sum(map(prod, shapes))
    return PROCESS_BYTES + _COPIES * max(logical, buffer_bytes)


def memory_for_weights(problem: Problem) -> int:
    """Even a sample holds weights whole, if they are an input."""
    if "wei" not in problem.tensors or "wei" in problem.outputs:
        return 0
    weights = problem.tensors["wei"]
    return (weights.type.size + _WEIGHT_BYTES) * prod(weights.shape)


def memory_budget(memory: int | None = None) -> int:
    """The bytes that checks may use: the least that the machine, cgroups, rlimits and `memory` allow."""
    limits = [_shared_limit(), *_process_limits()]
    if memory is not None:
        limits.append(memory)
    return max(0, min(limits))


@cache
def _shared_limit() -> int:
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return int(min([machine, *cgroup_limits(_OWN_PROCESS / "cgroup", _CGROUPS)]) * _MACHINE_SHARE)


def cgroup_limits(membership: Path, root: Path) -> Iterator[int]:
    """Those of the process's groups, of version 1 or 2, and of every group above them."""
    for line in _text(membership).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            top, file_name = root, "memory.max"
        elif "memory" in controllers.split(","):
            top, file_name = root / "memory", "memory.limit_in_bytes"
        else:
            continue
        # A container may see its own group at the top, whatever the path says.
        below_top = Path(group.lstrip("/"))
        for folder in (below_top, *below_top.parents):
            limit = _text(top / folder / file_name).strip()
            if limit.isdigit():
                yield int(limit)


def _process_limits() -> Iterator[int]:
    """These count address space, of which libraries and thread stacks take much that they never fill."""
    for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
        limit, _ = resource.getrlimit(kind)
        if limit != resource.RLIM_INFINITY:
            yield limit - _unfilled_bytes(kind)


def _unfilled_bytes(kind: int) -> int:
    pages = [int(field) for field in _text(_OWN_PROCESS / "statm").split()]
    if not pages:
        return 0
    mapped, resident, _, _, _, data, _ = pages
    counted = mapped if kind == resource.RLIMIT_AS else data
    return max(0, counted - resident) * resource.getpagesize()


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
