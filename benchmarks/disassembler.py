"""Intel's own disassembler, `iga64` of Debian's `libigc-tools`, as a second reader of machine code."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Iterator
from tempfile import NamedTemporaryFile
from typing import Final, NamedTuple

from gpujit.hw import Arch
from gpujit.isa.encoding import INSTRUCTION_BYTES
from gpujit.isa.instruction import TYPES, Instruction
from gpujit.isa.message import Action, Message, Shape, Space
from gpujit.isa.syntax import parse_instruction

# It ends at XeHPC, whose encoding nGEN keeps for the next two.
PLATFORMS: Final = {
    Arch.XELP: "xe",
    Arch.XEHPG: "xehpg",
    Arch.XEHPC: "xehpc",
    Arch.XE2: "xehpc",
    Arch.XE3: "xehpc",
}

_OPTIONS: Final = ("-Xprint-hex-floats", "-Xno-print-bfnexprs")


class Refused(Exception):
    """`iga64` cannot read the code."""


class Disassembled(NamedTuple):
    instruction: Instruction
    comment: str  # a send's message, in words


def disassemble(code: bytes, arch: Arch) -> Iterator[Disassembled]:
    with NamedTemporaryFile() as file:
        file.write(code)
        file.flush()
        command = ["iga64", "-d", f"-p={PLATFORMS[arch]}", *_OPTIONS, file.name]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise Refused(" ".join(done.stderr.split())[:200])
    for line in done.stdout.splitlines():
        assembly, _, comment = line.partition("//")
        if assembly.strip() and not re.fullmatch(r"L\d+:", assembly):
            instruction = parse_instruction(_in_ngen_syntax(assembly), arch)
            targets = tuple(target // INSTRUCTION_BYTES for target in instruction.targets)
            yield Disassembled(instruction._replace(targets=targets), comment.strip())


def _in_ngen_syntax(line: str) -> str:
    def hexadecimal(match: re.Match[str]) -> str:
        return f" {int(match[1]) % (1 << TYPES[match[2]].bits):#x}:{match[2]}"

    def token_mask(match: re.Match[str]) -> str:
        return hex(sum(1 << int(token) for token in re.findall(r"\d+", match[0])))

    line = re.sub(r"\b(nop|jmpi|illegal|sync\.\w+)(?=\s|$)", r"\1 (1|M0)", line)
    line = line.replace(" ~", " -")
    line = re.sub(r" (-?\d+):(\w+)", hexadecimal, line)
    return re.sub(r"\(\$[\d,$]+\)", token_mask, line).strip()


def comment_fits(comment: str, message: Message) -> bool:
    """Whether `iga64`'s words say what we made of the descriptors."""
    lengths, _, words = comment.partition("; ")
    stated = f"wr:{message.address_registers}+{message.data_registers}, rd:{message.result_registers}"
    return lengths.replace("h", "") == stated and re.search(_description(message), words) is not None


def _description(message: Message) -> str:
    """As a pattern."""
    fixed = {Action.END: "end of thread", Action.BARRIER: "signal barrier", Action.FENCE: "fence"}
    if message.action in fixed:
        return fixed[message.action]
    return _legacy(message) if message.descriptor.unit in ("dc0", "dc1") else _lsc(message)


def _lsc(message: Message) -> str:
    operation = "store" if message.action is Action.STORE else "load"
    if message.atomic:
        operation = f"atomic_{message.atomic.replace('fcmpxchg', 'fcas').replace('cmpxchg', 'icas')}"
    data = f"d{8 * message.element_bytes}"
    if message.slot_bytes > message.element_bytes:
        data += "u32"
    if message.shape is Shape.BLOCK_2D:
        operation += "_block2d"
    elif message.count > 1 or message.shape is Shape.BLOCK:
        data += f"x{message.count}"
    if message.shape is Shape.BLOCK or message.transposed:
        data += "t"
    if message.vnni:
        data += "v"
    unit = "slm" if message.space is Space.SLM else "ugm"
    surface = r".*bti\[255\]" if message.space is Space.INDIRECT else r"(?!.*bti)"
    return rf"^{operation}\.{unit}\.{data}\.a{8 * message.address_bytes}{surface}"


def _legacy(message: Message) -> str:
    if message.atomic:
        return rf"a64 atomic int{8 * message.element_bytes} .*(compare and swap|add)"
    start = "^a64 " if message.space is Space.GLOBAL else "^(?!a64)"
    verb = "write" if message.action is Action.STORE else "read"
    if message.shape is Shape.LEGACY_BLOCK:
        return rf"{start}.*word block {verb} x{message.count // 4}$"
    if not message.zero_extends:
        return rf"{start}byte \w+ {verb} {8 * message.element_bytes}b"
    name = "qword" if message.element_bytes == 8 else "(dword|untyped surface)"
    return rf"{start}{name}.* {verb}"
