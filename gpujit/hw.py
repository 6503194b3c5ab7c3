"""The GPUs that kernels are built for."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Final

from gpujit.arith import round_down_pow2

CACHE_LINE: Final = 64


class Arch(IntEnum):
    """In order of age, so `>=` asks for a generation or later."""

    XELP = 1
    XEHPG = 2
    XEHPC = 3
    XE2 = 4
    XE3 = 5


@dataclass(frozen=True, slots=True)
class Gpu:
    arch: Arch
    eus: int
    l3_bytes: int
    stepping: int = 0

    @property
    def name(self) -> str:
        return self.arch.name.lower()

    @property
    def grf_size(self) -> int:
        return 64 if self.arch >= Arch.XEHPC else 32

    @property
    def has_large_grf(self) -> bool:
        """Whether a thread may have 256 registers rather than 128."""
        return self.arch >= Arch.XEHPG

    @property
    def has_systolic(self) -> bool:
        return self.arch >= Arch.XEHPG

    @property
    def has_f64(self) -> bool:
        """Arithmetic and atomic addition come together on these GPUs."""
        return self.arch >= Arch.XEHPC

    @property
    def has_block_2d(self) -> bool:
        return self.arch >= Arch.XEHPC

    @property
    def eus_per_core(self) -> int:
        return 16 if self.arch is Arch.XEHPG else 8

    @property
    def eus_per_subslice(self) -> int:
        """The EUs that share one SLM. On XeLP that is two of what oneDNN calls a core."""
        return 8 if self.arch >= Arch.XEHPC else 16

    @property
    def max_slm_bytes(self) -> int:
        """For one thread group."""
        return 128 << 10 if self.arch >= Arch.XEHPC else 64 << 10

    def threads_per_eu(self, regs: int = 128) -> int:
        return (896 if self.arch is Arch.XELP else 1024) // max(regs, 128)

    def max_tg_size(self, regs: int, simd: int) -> int:
        """The most threads in one group."""
        threads = self.threads_per_eu(regs)
        work_items = (512 if self.arch is Arch.XELP else 1024) * threads // self.threads_per_eu()
        return min(self.eus_per_core * round_down_pow2(threads), work_items // simd)

    def groups_per_subslice(self, regs: int, tg_size: int) -> int:
        return self.eus_per_subslice * self.threads_per_eu(regs) // tg_size

    def slm_share(self, regs: int, tg_size: int) -> int:
        """oneDNN creates no kernel with more bytes of SLM, which would leave part of a subslice idle."""
        subslice_bytes = 64 << 10 if self.arch is Arch.XELP else 128 << 10
        return min(self.max_slm_bytes, subslice_bytes // self.groups_per_subslice(regs, tg_size))

    def groups_per_wave(self, regs: int, tg_size: int) -> int:
        """How many thread groups the whole GPU holds at once."""
        return self.eus // self.eus_per_subslice * self.groups_per_subslice(regs, tg_size)

    def describe(self, simd: int, regs: int) -> str:
        """The `Exec config` of oneDNN's configuration dumps."""
        arch = "Xe" + self.arch.name[2:]
        return f"{arch}, stepping: {self.stepping}, EUs: {self.eus}, SIMD: {simd}, regs: {regs}"


GPUS: Final = {
    gpu.name: gpu
    for gpu in (
        Gpu(Arch.XELP, eus=96, l3_bytes=4 << 20),
        Gpu(Arch.XEHPG, eus=512, l3_bytes=16 << 20, stepping=8),
        Gpu(Arch.XEHPC, eus=512, l3_bytes=192 << 20, stepping=7),
        Gpu(Arch.XE2, eus=160, l3_bytes=18 << 20),
        Gpu(Arch.XE3, eus=96, l3_bytes=16 << 20, stepping=4),
    )
}
