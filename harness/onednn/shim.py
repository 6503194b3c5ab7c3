"""A shared library whose functions jump to Python, made with no compiler.

The dynamic loader gives whoever asks for a library's name the one of that name that is loaded already.
So once a shim is loaded, the machine's own library of that name never is.
"""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Mapping, Sequence
from typing import Final

_PAGE: Final = 4096
_HEADER: Final = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT: Final = struct.Struct("<IIQQQQQQ")
_SYMBOL: Final = struct.Struct("<IBBHQQ")
_VERSION: Final = struct.Struct("<HHHHIIIII")  # a definition, with its one name
_JUMP: Final = struct.Struct("<2sQ2s4x")  # mov rax, ADDRESS; jmp rax

_SHARED_OBJECT, _X86_64 = 3, 62
_LOAD, _DYNAMIC, _STACK = 1, 2, 0x6474E551
_READ_EXECUTE, _READ_WRITE = 5, 6
_GLOBAL_FUNCTION: Final = 0x12
_HASH, _STRINGS, _SYMBOLS, _STRINGS_SIZE, _SYMBOL_SIZE, _SONAME = 4, 5, 6, 10, 11, 14
_SYMBOL_VERSIONS, _VERSIONS, _VERSION_COUNT = 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFD


def load_shim(soname: str, functions: Mapping[str, int], versions: Sequence[str] = ()) -> ctypes.CDLL:
    """`functions` gives the address that each name jumps to. Callers may ask for any of `versions`."""
    # The file stays open, as the loader would take a second one with the same number for this one.
    file = os.memfd_create(soname)
    os.write(file, shim_image(soname, functions, versions))
    return ctypes.CDLL(f"/proc/self/fd/{file}", ctypes.RTLD_GLOBAL)


def shim_image(soname: str, functions: Mapping[str, int], versions: Sequence[str]) -> bytes:
    """An ELF file for x86-64 with what the loader reads and no more: it has no sections."""
    image = bytearray(_HEADER.size + 4 * _SEGMENT.size)

    def append(data: bytes, alignment: int = 16) -> int:
        image.extend(bytes(-len(image) % alignment) + data)
        return len(image) - len(data)

    strings, string_at = bytearray(1), {}
    for name in (soname, *versions, *functions):
        string_at[name] = len(strings)
        strings += name.encode() + b"\0"

    symbols = bytes(_SYMBOL.size)
    for name, address in functions.items():
        jump = append(_JUMP.pack(b"\x48\xb8", address, b"\xff\xe0"))
        symbols += _SYMBOL.pack(string_at[name], _GLOBAL_FUNCTION, 0, 1, jump, _JUMP.size)

    count = len(functions) + 1
    chain = [0, *range(count - 1)]  # one bucket holds every symbol, and each leads to the one before it
    definitions = _version_definitions([soname, *versions], string_at)
    entries = {
        _SONAME: string_at[soname],
        _STRINGS: append(bytes(strings)),
        _STRINGS_SIZE: len(strings),
        _SYMBOLS: append(symbols),
        _SYMBOL_SIZE: _SYMBOL.size,
        _HASH: append(struct.pack(f"<{3 + count}I", 1, count, count - 1, *chain)),
        _VERSIONS: append(definitions),
        _VERSION_COUNT: 1 + len(versions),
        _SYMBOL_VERSIONS: append(struct.pack("<H", 1) * count),  # the base version answers to any other
    }
    table = b"".join(struct.pack("<QQ", *entry) for entry in (*entries.items(), (0, 0)))
    dynamic = append(table, _PAGE)  # on a page of its own, since the loader writes to it

    segments = [
        _SEGMENT.pack(_LOAD, _READ_EXECUTE, 0, 0, 0, dynamic, dynamic, _PAGE),
        _SEGMENT.pack(_LOAD, _READ_WRITE, dynamic, dynamic, dynamic, len(table), len(table), _PAGE),
        _SEGMENT.pack(_DYNAMIC, _READ_WRITE, dynamic, dynamic, dynamic, len(table), len(table), 8),
        _SEGMENT.pack(_STACK, _READ_WRITE, 0, 0, 0, 0, 0, 16),
    ]
    identity = b"\x7fELF\x02\x01\x01"  # 64 bits, little-endian, version 1
    sizes = _HEADER.size, _SEGMENT.size, len(segments), 0, 0, 0
    start = _HEADER.pack(identity, _SHARED_OBJECT, _X86_64, 1, 0, _HEADER.size, 0, 0, *sizes)
    start += b"".join(segments)
    return start + image[len(start) :]


def _version_definitions(names: Sequence[str], string_at: Mapping[str, int]) -> bytes:
    """The first is the base version, which has the library's own name."""
    definitions = b""
    for index, name in enumerate(names, 1):
        is_base, step = index == 1, _VERSION.size if index < len(names) else 0
        definitions += _VERSION.pack(1, is_base, index, 1, _elf_hash(name), 20, step, string_at[name], 0)
    return definitions


def _elf_hash(name: str) -> int:
    value = 0
    for byte in name.encode():
        value = (value << 4) + byte
        value = (value ^ (value >> 24 & 0xF0)) & 0x0FFFFFFF
    return value
