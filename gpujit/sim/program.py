"""What a front end makes of one launch: bytecode, and all that the machine needs to run it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpujit.hw import Gpu
from gpujit.kernel import Launch, Triple
from gpujit.sim.faults import Fault, Kind, Site, Thread
from gpujit.sim.machine import bytecode as bc
from gpujit.sim.tensors import Bytes


def global_base(index: int) -> int:
    return index + 1 << bc.ADDRESS_SHIFT


@dataclass(slots=True)
class MemoryBuffer:
    """A global buffer, or with a size, one in SLM."""

    name: str
    base: int  # the kernel's address for its first byte
    slm_size: int | None = None
    granule: int = 4  # of a global buffer: bytes that no write splits
    may_be_read: bool = False
    constant: Bytes | None = None  # the contents, if they belong to the launch and are no `Buffer`


class Bytecode(NamedTuple):
    code: NDArray[np.int32]
    tables: Bytes
    frame: Bytes  # as it starts, constants included
    frame_origin: int  # where offset 0 is in that

    @property
    def threads_wait(self) -> bool:
        """If not, each runs to its end in turn, and all can share a frame."""
        ops = self.code[:, bc.OP]
        return bool(((ops == bc.WAIT) | (ops == bc.EXCHANGE)).any())


@dataclass(frozen=True, slots=True)
class Program:
    """A line is one of the printed IR, or an instruction of machine code. Both count from 1."""

    launch: Launch
    bytecode: Bytecode
    buffers: Sequence[MemoryBuffer]  # the global ones come first
    lines: int
    doubtful_reads: Sequence[Site]  # of registers that may be undefined
    quote: Callable[[Site], Site]  # adds the text of the site's line
    kernel: str = ""  # of machine code: its name
    swaps: bool = False  # has compare-and-swap loops, which first read what other threads are updating

    @property
    def group_count(self) -> int:
        return prod(self.launch.groups)

    @property
    def group_size(self) -> int:
        return prod(self.launch.threads)

    def site(self, line: int, thread: int | None = None) -> Site:
        """`thread` counts through the whole launch."""
        if thread is None:
            return Site(line, kernel=self.kernel)
        group, local = divmod(thread, self.group_size)
        where = Thread(digits(group, self.launch.groups), digits(local, self.launch.threads))
        return Site(line, thread=where, kernel=self.kernel)


def digits(number: int, sizes: Triple) -> Triple:
    return number % sizes[0], number // sizes[0] % sizes[1], number // (sizes[0] * sizes[1])


def check_launch(launch: Launch, site: Site) -> None:
    if min(*launch.groups, *launch.threads, launch.simd) < 1 or max(launch.groups) >= 2**31:
        raise Fault(Kind.MALFORMED, f"no launch has {launch.groups} groups of {launch.threads} threads", site)
    gpu = launch.gpu
    check_budget("registers", launch.regs, gpu.max_regs, gpu, site)
    most_threads = gpu.max_launched_tg_size(launch.regs, launch.simd)
    check_budget("threads in a group", prod(launch.threads), most_threads, gpu, site)
    check_budget("thread groups", prod(launch.groups), 2**48, gpu, site)


def check_budget(what: str, needed: int, limit: int, gpu: Gpu, site: Site) -> None:
    if needed > limit:
        raise Fault(Kind.OVER_BUDGET, f"{needed} {what} are needed, of {limit} on {gpu.name}", site)
