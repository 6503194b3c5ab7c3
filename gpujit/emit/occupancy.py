"""How well a launch fills the GPU: `get_thread_utilization` and its kin in jit/ir/config.hpp."""

from __future__ import annotations

from gpujit.arith import round_up
from gpujit.hw import Gpu
from gpujit.ir.expr import round_to_f32


def utilization(groups: int, per_wave: int) -> float:
    """The share of all waves that is filled, in percent and in single precision, as oneDNN has it."""
    return round_to_f32(round_to_f32(100 * round_to_f32(groups)) / round_to_f32(round_up(groups, per_wave)))


def describe_threads(gpu: Gpu, regs: int, groups: int, threads: int) -> str:
    """The `Threads` of oneDNN's configuration dumps, for `groups` of `threads` each."""
    eus = gpu.eus_per_subslice
    busy = utilization(groups, gpu.eus // eus * max(eus // threads, 1))
    resident = utilization(groups, gpu.groups_per_wave(regs, threads))
    return f"{groups * threads} (utilization: {busy:g}% thread, {resident:g}% wave)"
