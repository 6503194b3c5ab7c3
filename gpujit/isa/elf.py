"""A kernel from the ELF file that oneDNN hands to the driver, as nGEN's `ngen_elf.hpp` writes it."""

from __future__ import annotations

import struct
from typing import Any, Final

import yaml

from gpujit.arith import round_up
from gpujit.errors import Unimplemented
from gpujit.hw import Arch
from gpujit.isa.decoder import decode
from gpujit.isa.encoding import INSTRUCTION_BYTES
from gpujit.isa.kernel import Argument, ArgumentKind, BadMachineCode, MachineKernel, payload_register

_MAGIC: Final = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_HEADER: Final = struct.Struct("<40xQ10xHHH")  # where section headers start, their size and count, names
_SECTION: Final = struct.Struct("<I20xQQ")  # name, offset, size
_LOADER: Final = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def read_kernel(elf: bytes, arch: Arch) -> MachineKernel:
    sections = read_sections(elf)
    if ".ze_info" not in sections:
        raise BadMachineCode("the ELF file has no .ze_info section")
    try:
        (info,) = yaml.load(elf[sections[".ze_info"]].rstrip(b"\0"), _LOADER)["kernels"]
        name, environment = info["name"], info["execution_env"]
        simd, registers = int(environment["simd_size"]), int(environment["grf_count"])
        numbers = {key: int(environment.get(key, 0)) for key in _OPTIONAL_NUMBERS}
        arguments = _arguments(info.get("payload_arguments", ()))
    except KeyError as error:
        raise BadMachineCode(f".ze_info lacks {error}") from None
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise BadMachineCode(f".ze_info is malformed: {' '.join(str(error).split())}") from None
    if f".text.{name}" not in sections:
        raise BadMachineCode(f"the ELF file has no code for {name}")
    try:
        instructions = decode(elf[sections[f".text.{name}"]], arch)
    except BadMachineCode as error:
        raise BadMachineCode(f"{name}: {error}") from None

    entry, remainder = divmod(numbers["offset_to_skip_per_thread_data_load"], INSTRUCTION_BYTES)
    if remainder or not 0 <= entry < len(instructions):
        raise BadMachineCode(f"{name}: the entry point is at no instruction")
    inline_bytes = numbers["inline_data_payload_size"]
    if arch is Arch.XELP:
        inline_bytes = round_up(
            max((argument.offset + argument.size for argument in arguments), default=0), 32
        )
    has_local_ids = "per_thread_payload_arguments" in info
    return MachineKernel(
        name=name,
        arch=arch,
        instructions=instructions,
        simd=simd,
        registers=registers,
        slm_bytes=numbers["slm_size"],
        has_barrier=numbers["barrier_count"] > 0,
        arguments=arguments,
        entry=entry,
        inline_bytes=inline_bytes,
        payload_register=payload_register(arch, simd) if has_local_ids else 1,
    )


_OPTIONAL_NUMBERS: Final = (
    "offset_to_skip_per_thread_data_load",
    "inline_data_payload_size",
    "slm_size",
    "barrier_count",
)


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
