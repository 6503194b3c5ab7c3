"""What the convolution passes need to know of the configuration and the plan.

In oneDNN: `config_t` (conv/jit/config.hpp).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Final

RESERVED_REGS: Final = 16  # oneDNN's heuristic: what machine code needs for arguments and temporaries


@dataclass(frozen=True, slots=True)
class ConvOptions:
    fma: str = "mad"  # or "dp4a", "dpas", "dpasw"
    threads: tuple[int, int, int] = (1, 1, 1)  # in one group
    k_slicing: bool = False  # the threads of a group share the reduction
    reduction_bytes: int = 0  # the iteration tile of GEMM's K, times the size of an element of A
    unroll: bool = False  # P=u
    reuse_headers: bool = False  # P=r
    prefetch_bufs: int = 0  # p=xN
    slm_bufs: int = 0  # s=xN
    gmem_bufs: int = 0  # s=gN: register buffers between global memory and SLM
    slm_sync_version: int = -1  # s=vN; -1 picks the default for `slm_bufs`
    slm_for_one_operand: bool = False  # s=a or s=b
    slm_buffer_size: int = 0  # bytes of A and B in one SLM buffer

    @property
    def assigns_tokens(self) -> bool:
        return self.fma in ("dpas", "dpasw")
