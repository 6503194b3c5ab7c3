"""What the stand-in device says of itself. oneDNN reads it in ocl/device_info.cpp and ocl/hw_info.cpp."""

from __future__ import annotations

import struct
from typing import Final

from gpujit.hw import Gpu

GPU_TYPE: Final = 4
MEMORY_BYTES: Final = 1 << 44  # nothing is stored, so no problem need be too large

_DRIVER_VERSION: Final = "26.18.38000"  # oneDNN works around the faults of older drivers
_VENDOR: Final = "Intel(R) Corporation"
_EXTENSIONS: Final = """
    cl_ext_float_atomics cl_intel_device_attribute_query cl_intel_dot_accumulate
    cl_intel_required_subgroup_size cl_intel_subgroup_local_block_io cl_intel_subgroups
    cl_intel_subgroups_char cl_intel_subgroups_long cl_intel_subgroups_short cl_intel_unified_shared_memory
    cl_khr_fp16 cl_khr_global_int32_base_atomics cl_khr_global_int32_extended_atomics cl_khr_il_program
    cl_khr_int64_base_atomics cl_khr_int64_extended_atomics cl_khr_local_int32_base_atomics
    cl_khr_local_int32_extended_atomics cl_khr_subgroups
"""
_DP4A, _DPAS = 1, 2
_ATOMICS_BUT_ADD, _ALL_ATOMICS = 0x50005, 0x70007  # on global and on local memory
_IEEE_754: Final = 0x3F
_USM_ACCESS: Final = 3


def u32(value: int) -> bytes:
    return struct.pack("<I", value)


def u64(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}Q", *values)


def text(value: str) -> bytes:
    return value.encode() + b"\0"


def platform_properties(gpu: Gpu) -> dict[int, bytes]:
    """By the values of `CL_PLATFORM_*`. The SYCL runtime and oneDNN take only Intel's platform."""
    return {
        0x0900: text("FULL_PROFILE"),  # PROFILE
        0x0901: text("OpenCL 3.0 "),  # VERSION
        0x0902: text("Intel(R) OpenCL Graphics"),  # NAME
        0x0903: text(_VENDOR),  # VENDOR
        0x0904: text(_extensions(gpu)),  # EXTENSIONS
    }


def device_properties(gpu: Gpu, platform: int) -> dict[int, bytes]:
    """By the values of `CL_DEVICE_*`."""
    group = gpu.max_work_group_size
    return {
        0x1000: u64(GPU_TYPE),  # TYPE
        0x1001: u32(0x8086),  # VENDOR_ID
        0x1002: u32(gpu.eus),  # MAX_COMPUTE_UNITS
        0x1003: u32(3),  # MAX_WORK_ITEM_DIMENSIONS
        0x1004: u64(group),  # MAX_WORK_GROUP_SIZE
        0x1005: u64(group, group, group),  # MAX_WORK_ITEM_SIZES
        0x100D: u32(64),  # ADDRESS_BITS
        0x1010: u64(MEMORY_BYTES),  # MAX_MEM_ALLOC_SIZE
        0x1017: u64(2048),  # MAX_PARAMETER_SIZE
        0x1019: u32(1024),  # MEM_BASE_ADDR_ALIGN, in bits
        0x101B: u64(_IEEE_754),  # SINGLE_FP_CONFIG
        0x101E: u64(gpu.l3_bytes),  # GLOBAL_MEM_CACHE_SIZE
        0x101F: u64(MEMORY_BYTES),  # GLOBAL_MEM_SIZE
        0x1023: u64(gpu.max_slm_bytes),  # LOCAL_MEM_SIZE
        0x1027: u32(True),  # AVAILABLE
        0x1028: u32(True),  # COMPILER_AVAILABLE
        0x102A: u64(3),  # QUEUE_PROPERTIES: out of order, and profiling
        0x102B: text(gpu.device_name),  # NAME
        0x102C: text(_VENDOR),  # VENDOR
        0x102D: text(_DRIVER_VERSION),  # CL_DRIVER_VERSION
        0x102F: text("OpenCL 3.0 NEO"),  # VERSION
        0x1030: text(_extensions(gpu)),  # EXTENSIONS
        0x1031: u64(platform),  # PLATFORM
        0x1032: u64(_IEEE_754 if gpu.has_f64 else 0),  # DOUBLE_FP_CONFIG
        0x1033: u64(_IEEE_754),  # HALF_FP_CONFIG
        0x1035: u32(gpu.is_integrated),  # HOST_UNIFIED_MEMORY
        0x103E: u32(True),  # LINKER_AVAILABLE
        0x1042: u64(0),  # PARENT_DEVICE
        0x1043: u32(0),  # PARTITION_MAX_SUB_DEVICES
        0x1044: u64(0),  # PARTITION_PROPERTIES
        0x106A: bytes(16),  # UUID_KHR
        0x4190: u64(_USM_ACCESS),  # HOST_MEM_CAPABILITIES_INTEL
        0x4191: u64(_USM_ACCESS),  # DEVICE_MEM_CAPABILITIES_INTEL
        0x4192: u64(_USM_ACCESS),  # SINGLE_DEVICE_SHARED_MEM_CAPABILITIES_INTEL
        0x4193: u64(0),  # CROSS_DEVICE_SHARED_MEM_CAPABILITIES_INTEL
        0x4194: u64(0),  # SHARED_SYSTEM_MEM_CAPABILITIES_INTEL
        0x4231: u64(_ALL_ATOMICS if gpu.has_systolic else _ATOMICS_BUT_ADD),  # SINGLE_FP_ATOMIC_CAPABILITIES
        0x4232: u64(_ALL_ATOMICS if gpu.has_f64_atomics else 0),  # DOUBLE_FP_ATOMIC_CAPABILITIES
        0x4233: u64(_ATOMICS_BUT_ADD),  # HALF_FP_ATOMIC_CAPABILITIES
        0x4250: u32(gpu.ip_version),  # IP_VERSION_INTEL
        0x4252: u32(1),  # NUM_SLICES_INTEL
        0x4253: u32(gpu.eus // gpu.eus_per_subslice),  # NUM_SUB_SLICES_PER_SLICE_INTEL
        0x4254: u32(gpu.eus_per_subslice),  # NUM_EUS_PER_SUB_SLICE_INTEL
        0x4255: u32(gpu.max_threads_per_eu),  # NUM_THREADS_PER_EU_INTEL
        0x4256: u64(_DP4A | _DPAS if gpu.has_systolic else _DP4A),  # FEATURE_CAPABILITIES_INTEL
    }


def _extensions(gpu: Gpu) -> str:
    optional = {
        "cl_khr_fp64": gpu.has_f64,
        "cl_intel_subgroup_matrix_multiply_accumulate": gpu.has_systolic,
        "cl_intel_subgroup_split_matrix_multiply_accumulate": gpu.has_dpasw,
    }
    return " ".join([*_EXTENSIONS.split(), *[name for name, is_there in optional.items() if is_there]])
