"""The GPUs that kernels are built for, as one table.

Code asks a `Gpu` for an ability or for its instruction set, never for its name. oneDNN keeps the same facts
in `hw_t` (dsl/hw.cpp), `device_info_t` (compute/device_info.cpp) and jit/ir/block_2d_utils.hpp.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from enum import IntEnum
from operator import attrgetter
from typing import Final

from gpujit.arith import round_down_pow2

KIB: Final = 1 << 10
MIB: Final = 1 << 20
CACHE_LINE: Final = 64
BASE_REGS: Final = 128  # every GPU gives a thread this many registers without running fewer threads


class Arch(IntEnum):
    """The generations of the instruction set, in order of age, so `>=` asks for one or any later."""

    XELP = 1
    XEHPG = 2
    XEHPC = 3
    XE2 = 4
    XE3 = 5
    XE3P = 6

    @property
    def label(self) -> str:
        """How a log spells it."""
        return "Xe3p" if self is Arch.XE3P else "Xe" + self.name.removeprefix("XE")


@dataclass(frozen=True, slots=True, kw_only=True)
class Gpu:
    """One device. The defaults are the abilities that most generations have."""

    name: str  # `find_gpu(name)` gives this device again
    aliases: tuple[str, ...] = ()
    sold_as: str = ""  # a pattern for the names that drivers report
    arch: Arch
    ip: tuple[int, int]  # the major and minor IP version, by which oneDNN knows the product family
    stepping: int = 0
    eus: int
    l3_bytes: int
    is_integrated: bool = False

    has_systolic: bool = True  # dpas
    has_dpasw: bool = False  # two fused EUs share an operand of dpas
    has_dpas_forwarding: bool = False  # a dpas hands its sums straight to the next
    has_f64: bool = True
    has_f64_atomics: bool = True
    has_fp8_dpas: bool = False  # without these two, such floats are converted to f16 first
    has_fp4_dpas: bool = False
    has_dg2_workarounds: bool = False  # oneDNN avoids a blocked walk order there, and tanh on small devices

    max_regs: int = 256  # of one thread
    regs_per_eu: int = 1024
    max_threads_per_eu: int = 8
    max_work_group_size: int = 1024  # in work items, with `BASE_REGS` registers
    subslice_slm_bytes: int = 128 * KIB
    max_slm_bytes: int = 128 * KIB  # of one thread group
    block_2d_base_alignment: int = 64  # in bytes
    block_2d_pitch_alignment: int = 16
    widest_2d_prefetch: int = 64  # loads and stores span 64 bytes at most on every GPU

    @property
    def ip_version(self) -> int:
        """As OpenCL reports it in `CL_DEVICE_IP_VERSION_INTEL`."""
        major, minor = self.ip
        return major << 22 | minor << 14 | self.stepping

    @property
    def device_name(self) -> str:
        """What our stand-in for this GPU is called in a verbose log."""
        return f"gpujit {self.name}"

    @property
    def grf_size(self) -> int:
        return 64 if self.arch >= Arch.XEHPC else 32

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

    def threads_per_eu(self, regs: int = BASE_REGS) -> int:
        return min(self.max_threads_per_eu, self.regs_per_eu // regs)

    def max_launched_tg_size(self, regs: int, simd: int) -> int:
        """The most threads in one group that the GPU takes."""
        threads = self.threads_per_eu(regs)
        work_items = self.max_work_group_size * threads // self.threads_per_eu()
        return min(self.eus_per_subslice * round_down_pow2(threads), work_items // simd)

    def max_tg_size(self, regs: int, simd: int) -> int:
        """The most that oneDNN puts in one. On XeLP, releases up to 3.9 went to the GPU's limit."""
        in_a_core = self.eus_per_core * round_down_pow2(self.threads_per_eu(regs))
        return min(in_a_core, self.max_launched_tg_size(regs, simd))

    def groups_per_subslice(self, regs: int, tg_size: int) -> int:
        return self.eus_per_subslice * self.threads_per_eu(regs) // tg_size

    def slm_share(self, regs: int, tg_size: int) -> int:
        """oneDNN creates no kernel with more bytes of SLM, which would leave part of a subslice idle."""
        return min(self.max_slm_bytes, self.subslice_slm_bytes // self.groups_per_subslice(regs, tg_size))

    def groups_per_wave(self, regs: int, tg_size: int) -> int:
        """How many thread groups the whole GPU holds at once."""
        return self.eus // self.eus_per_subslice * self.groups_per_subslice(regs, tg_size)

    def describe(self, simd: int, regs: int) -> str:
        """The `Exec config` of oneDNN's configuration dumps."""
        return f"{self.arch.label}, stepping: {self.stepping}, EUs: {self.eus}, SIMD: {simd}, regs: {regs}"


# fmt: off
_XELP: Final = Gpu(
    name="xelp", aliases=("tgl", "adl", "rpl", "dg1", "tigerlake", "alderlake", "raptorlake"),
    sold_as=r"Iris Xe|UHD Graphics 7\d\d",
    arch=Arch.XELP, ip=(12, 0), eus=96, l3_bytes=4 * MIB, is_integrated=True,
    has_systolic=False, has_f64=False, has_f64_atomics=False,
    max_regs=128, regs_per_eu=896, max_threads_per_eu=7, max_work_group_size=512,
    subslice_slm_bytes=64 * KIB, max_slm_bytes=64 * KIB,
)
_XEHPG: Final = Gpu(
    name="xehpg", aliases=("dg2", "acm", "alchemist", "a770", "atsm", "flex170"),
    sold_as=r"Arc (Pro )?A\d+|GPU Flex",
    arch=Arch.XEHPG, ip=(12, 55), stepping=8, eus=512, l3_bytes=16 * MIB,
    has_dpasw=True, has_f64=False, has_f64_atomics=False, has_dg2_workarounds=True, max_slm_bytes=64 * KIB,
)
_XELPG: Final = Gpu(
    name="xelpg", aliases=("mtl", "meteorlake"), sold_as=r"Arc Graphics",
    arch=Arch.XEHPG, ip=(12, 71), stepping=4, eus=128, l3_bytes=4 * MIB, is_integrated=True,
    has_systolic=False, has_f64_atomics=False, max_slm_bytes=64 * KIB,
    max_regs=128,  # oneDNN asks for more only where there is dpas
)
_XEHPC: Final = Gpu(
    name="xehpc", aliases=("pvc", "pontevecchio", "max1550"), sold_as=r"GPU Max",
    arch=Arch.XEHPC, ip=(12, 60), stepping=7, eus=512, l3_bytes=192 * MIB, block_2d_pitch_alignment=8,
)
_XE2: Final = Gpu(
    name="xe2", aliases=("bmg", "battlemage", "b580", "b60"), sold_as=r"Arc (Pro B\d+|B[57]\d\d)",
    arch=Arch.XE2, ip=(20, 1), eus=160, l3_bytes=18 * MIB,
)
_XE3: Final = Gpu(
    name="xe3", aliases=("ptl", "pantherlake", "b390"), sold_as=r"Arc B3\d\d",
    arch=Arch.XE3, ip=(30, 0), stepping=4, eus=96, l3_bytes=16 * MIB, is_integrated=True,
)
_XE3P: Final = Gpu(
    name="xe3p", aliases=("cri", "crescentisland"),
    arch=Arch.XE3P, ip=(35, 11), eus=256, l3_bytes=32 * MIB,  # the two sizes are a guess
    has_dpas_forwarding=True, has_fp8_dpas=True, has_fp4_dpas=True, max_regs=512, regs_per_eu=2048,
    subslice_slm_bytes=384 * KIB, max_slm_bytes=384 * KIB,
    block_2d_base_alignment=4, block_2d_pitch_alignment=4, widest_2d_prefetch=256,
)

# Products whose abilities or size give other kernels than the device that stands for their generation.
_PRODUCTS: Final = (
    replace(_XELPG, name="arl", aliases=("arlh", "arrowlake", "140t"), sold_as=r"Arc (Pro )?1[34]0T",
            ip=(12, 74), has_systolic=True, has_dpasw=True, max_regs=256),
    replace(_XE2, name="lnl", aliases=("lunarlake", "140v"), sold_as=r"Arc 1[34]0V",
            ip=(20, 4), stepping=4, eus=64, l3_bytes=8 * MIB, is_integrated=True),
    replace(_XEHPG, name="a750", aliases=(), sold_as=r"Arc A750", eus=448),
    replace(_XEHPG, name="a380", aliases=("flex140",), sold_as=r"Arc A3[78]0|GPU Flex 140",
            ip=(12, 56), stepping=5, eus=128, l3_bytes=4 * MIB),
    replace(_XEHPC, name="max1100", aliases=(), sold_as=r"GPU Max 1100", eus=448, l3_bytes=108 * MIB),
    replace(_XE2, name="b570", aliases=(), sold_as=r"Arc B570", eus=144),
)
# fmt: on

GPUS: Final = {gpu.name: gpu for gpu in (_XELP, _XEHPG, _XELPG, _XEHPC, _XE2, _XE3, _XE3P)}
"""One device of each generation, which is what `--gpu all` runs."""

DEVICES: Final = GPUS | {gpu.name: gpu for gpu in _PRODUCTS}
"""Every device, by its canonical name."""

_BY_ANY_NAME: Final = {name: gpu for gpu in DEVICES.values() for name in (gpu.name, *gpu.aliases)}


def find_gpu(name: str) -> Gpu:
    """The device of a generation's or a product's name, such as `xe2` or `Lunar Lake`, or `ValueError`."""
    if gpu := _BY_ANY_NAME.get(re.sub(r"[-_ ]", "", name.lower())):
        return gpu
    products = [gpu.aliases[0] for gpu in GPUS.values()] + [gpu.name for gpu in _PRODUCTS]
    raise ValueError(
        f"unknown GPU '{name}': choose from {', '.join(GPUS)}, or a product such as {', '.join(products)}"
    )


def usual_size(gpu: Gpu) -> Gpu:
    """The first device that differs from this one only in size, such as `xehpc` for a GPU Max 1100."""
    abilities = attrgetter("arch", "has_systolic", "has_f64", "is_integrated")
    return next(other for other in DEVICES.values() if abilities(other) == abilities(gpu))


def gpu_of_device_name(text: str) -> Gpu | None:
    """The device nearest to one that a verbose log names, such as `Intel(R) Data Center GPU Max 1100`."""
    plain = re.sub(r"\((R|TM)\)", "", text).strip()
    for gpu in reversed(DEVICES.values()):  # a product comes before the rest of its generation
        if plain == gpu.device_name or (gpu.sold_as and re.search(gpu.sold_as, plain)):
            return gpu
    return None


def gpus_of_exec_config(label: str, stepping: int, eus: int) -> list[Gpu]:
    """The devices that a log's `Exec config` may mean, likeliest first, with the log's stepping and EUs.

    Meteor Lake and Arrow Lake H print the same line. The list is empty for an unknown instruction set.
    """
    devices = [gpu for gpu in DEVICES.values() if gpu.arch.label.lower() == label.lower()]
    exact = [gpu for gpu in devices if (gpu.stepping, gpu.eus) == (stepping, eus)]
    likely = exact or [gpu for gpu in devices if gpu.stepping == stepping] or devices
    # Devices that differ only in size are one candidate, as the log gives the size.
    by_abilities: dict[Gpu, Gpu] = {}
    for gpu in likely:
        by_abilities.setdefault(usual_size(gpu), gpu)
    return [replace(gpu, stepping=stepping, eus=eus) for gpu in by_abilities.values()]
