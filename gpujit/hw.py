"""The GPUs that kernels are built for."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Final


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

    @property
    def name(self) -> str:
        return self.arch.name.lower()

    @property
    def grf_size(self) -> int:
        return 64 if self.arch >= Arch.XEHPC else 32


GPUS: Final = {
    gpu.name: gpu
    for gpu in (
        Gpu(Arch.XELP, eus=96, l3_bytes=4 << 20),
        Gpu(Arch.XEHPG, eus=512, l3_bytes=16 << 20),
        Gpu(Arch.XEHPC, eus=512, l3_bytes=192 << 20),
        Gpu(Arch.XE2, eus=160, l3_bytes=18 << 20),
        Gpu(Arch.XE3, eus=96, l3_bytes=16 << 20),
    )
}
