"""What the machine makes use of in the CPU that it is compiled for."""

from __future__ import annotations

from typing import NamedTuple


class Features(NamedTuple):
    native_f16: bool  # without it, LLVM converts f16 through library functions that numba does not link
    dot_product: int  # the dwords in a product of unsigned and signed bytes (VNNI), or 0
    bf16_product: bool  # of pairs, added to an f32, on 16 dwords
    lanes: int  # the dwords in a vector register

    @staticmethod
    def of(triple: str, llvm_features: str) -> Features:
        present = set(llvm_features.split(","))
        dot_product = 8 if "+avxvnni" in present else 0
        if {"+avx512vnni", "+avx512vl"} <= present:
            dot_product = 16
        native_f16 = "+f16c" in present or triple.startswith(("aarch64", "arm64"))
        return Features(native_f16, dot_product, "+avx512bf16" in present, 16 if "+avx512f" in present else 8)
