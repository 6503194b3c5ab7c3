"""A kernel from the ELF file that oneDNN hands to the driver, as nGEN's `ngen_elf.hpp` writes it."""

from __future__ import annotations

import struct
from dataclasses import replace
from functools import lru_cache
from typing import Any, Final

import yaml

from gpujit.errors import Unimplemented
from gpujit.hw import Arch
from gpujit.isa.decoder import decode
from gpujit.isa.encoding import INSTRUCTION_BYTES
from gpujit.isa.kernel import (
    Argument,
    ArgumentKind,
    BadMachineCode,
    MachineKernel,
    payload_bytes,
    payload_register,
)

_MAGIC: Final = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_HEADER: Final = struct.Struct("<40xQ10xHHH")  # where section headers start, their size and count, names
_SECTION: Final = struct.Struct("<I20xQQ")  # name, offset, size
_LOADER: Final = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def read_kernel(elf: bytes, arch: Arch) -> MachineKernel:
    sections = read_sections(elf)
    if ".ze_info" not in sections:
        raise BadMachineCode("the ELF file has no .ze_info section")
    kernel = _read_info(elf[sections[".ze_info"]], arch)
    if (code := sections.get(f".text.{kernel.name}")) is None:
        raise BadMachineCode(f"the ELF file has no code for {kernel.name}")
    try:
        instructions = decode(elf[code], arch)
    except BadMachineCode as error:
        raise BadMachineCode(f"{kernel.name}: {error}") from None
    if not 0 <= kernel.entry < len(instructions):
        raise BadMachineCode(f"{kernel.name}: the entry point is outside the code")
    return replace(kernel, instructions=instructions)


@lru_cache(maxsize=256)  # few differ, and parsing one takes as long as decoding a small kernel
def _read_info(text: bytes, arch: Arch) -> MachineKernel:
    """A kernel without its instructions."""
    try:
        (info,) = yaml.load(text.rstrip(b"\0"), _LOADER)["kernels"]
        environment = info["execution_env"]
        simd = int(environment["simd_size"])
        arguments = _arguments(info.get("payload_arguments", ()))
        inline_bytes = int(environment.get("inline_data_payload_size", 0))
        return MachineKernel(
            name=info["name"],
            arch=arch,
            instructions=(),
            simd=simd,
            registers=int(environment["grf_count"]),
            slm_bytes=int(environment.get("slm_size", 0)),
            has_barrier=int(environment.get("barrier_count", 0)) > 0,
            arguments=arguments,
            entry=int(environment.get("offset_to_skip_per_thread_data_load", 0)) // INSTRUCTION_BYTES,
            inline_bytes=payload_bytes(arguments) if arch is Arch.XELP else inline_bytes,
            payload_register=payload_register(arch, simd) if "per_thread_payload_arguments" in info else 1,
        )
    except KeyError as error:
        raise BadMachineCode(f".ze_info lacks {error}") from None
    except (yaml.YAMLError, AttributeError, TypeError, ValueError) as error:
        raise BadMachineCode(f".ze_info is malformed: {' '.join(str(error).split())}") from None


def read_sections(elf: bytes) -> dict[str, slice]:
    """Where each section lies, by its name."""
    if not elf.startswith(_MAGIC):
        raise BadMachineCode("the kernel is not a 64-bit ELF file")
    try:
        start, header_size, count, names_index = _HEADER.unpack_from(elf)
        headers = [_SECTION.unpack_from(elf, start + i * header_size) for i in range(count)]
        _, names_at, names_size = headers[names_index]
    except (struct.error, IndexError, OverflowError):
        raise BadMachineCode("the ELF file's section headers are cut short") from None
    names = elf[names_at : names_at + names_size]
    sections = {}
    for name_at, offset, size in headers:
        name = names[name_at:].partition(b"\0")[0].decode(errors="replace")
        if offset + size > len(elf):
            raise BadMachineCode(f"the ELF file ends inside section '{name}'")
        sections[name] = slice(offset, offset + size)
    return sections


def _arguments(entries: list[dict[str, Any]]) -> tuple[Argument, ...]:
    arguments = []
    for entry in entries:
        kind, size = entry["arg_type"].removeprefix("enqueued_"), int(entry["size"])
        if size == 0:  # a pointer's place in the binding table, which no message of ours can use
            continue
        if kind not in list(ArgumentKind) or entry.get("addrmode") == "slm":
            raise Unimplemented(f"a kernel argument of kind {entry.get('addrmode', kind)}")
        index = int(entry["arg_index"]) if "arg_index" in entry else None
        arguments.append(Argument(ArgumentKind(kind), int(entry["offset"]), size, index))
    return tuple(sorted(arguments, key=lambda argument: argument.offset))
