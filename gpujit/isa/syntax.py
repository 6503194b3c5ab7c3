"""One line of nGEN's assembly, as `AsmCodeGenerator::outX` in `ngen_asm.hpp` writes it."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Final

from gpujit.errors import Unimplemented
from gpujit.hw import Arch
from gpujit.isa.descriptors import Send, decode_send, decode_sendg
from gpujit.isa.encoding import FUNCTIONS
from gpujit.isa.instruction import (
    BRANCHES,
    DNSCL_FORM,
    DPAS,
    SENDS,
    SOURCE_COUNTS,
    TYPES,
    Condition,
    File,
    Immediate,
    Instruction,
    Opcode,
    Operand,
    Pipe,
    Predicate,
    Register,
    Scoreboard,
    Systolic,
    TokenUse,
    block_operand,
)
from gpujit.isa.kernel import BadMachineCode, register_bytes
from gpujit.isa.message import Descriptor

_LINE: Final = re.compile(
    r"""(?P<head> (?:\(\S+\))? \s* [\w.]+ \s+ \(\d+\|M\d+\) \s* (?:\(\w\w\)f\d\.\d)? \s* (?:\(sat\))? )
        (?P<operands> [^{]*) (?:\{ (?P<braces> .*) \})?""",
    re.VERBOSE,
)
_HEAD: Final = re.compile(
    r"""(?:\( (?P<no_mask> W)? &? (?P<inverted> ~)?
            (?P<predicate> f\d\.\d)? (?:\. (?P<reduction> any|all) (?:(?P<group> \d+)h)? )? \))?
        \s* (?P<name> [\w.]+) \s+ \( (?P<lanes> 1|2|4|8|16|32) \|M (?P<first_lane> \d+) \)
        \s* (?:\( (?P<condition> \w\w) \) (?P<flag> f\d\.\d))? \s* (?P<saturate> \(sat\))?""",
    re.VERBOSE,
)
_REGISTER: Final = re.compile(
    r"""(?P<negated> -)? (?P<absolute> \(abs\))? (?P<file> [a-z]+) (?P<number> \d*)
        (?:\[ a0\. (?P<address> \d+) (?:, (?P<displacement> -?\d+))? \])?
        (?:\. (?:(?P<element> \d+) | mme(?P<macro> [0-7]) | (?P<no_macro> nomme)))?
        (?:< (?P<region> \d+ (?:;\d+ (?:,\d+)?)?) >)? : (?P<type> \w+)""",
    re.VERBOSE,
)
_BLOCK: Final = re.compile(r"(?:null|r(?P<first>\d+))(?:-r(?P<last>\d+)|:(?P<length>\d+))?")
_OPTIONS: Final = frozenset({"Atomic", "AccWrEn", "EOT", "Fwd", "NoAccSBSet", "Serialize"})


@lru_cache(maxsize=1 << 13)
def parse_instruction(line: str, arch: Arch) -> Instruction:
    """A branch comes back with the numbers of its labels for targets."""
    try:
        return _parse(line, arch)
    except ValueError:
        raise BadMachineCode(f"malformed instruction '{' '.join(line.split())}'") from None


def _parse(line: str, arch: Arch) -> Instruction:
    head, operands, braces = _match(_LINE, line).groups()
    instruction, unit = _head(head, braces)
    opcode, words = instruction.opcode, operands.split()
    if count := SOURCE_COUNTS.get(opcode):
        if len(words) != count + 1:
            raise ValueError
        dst, *sources = map(parse_operand, words)
        if not isinstance(dst, Register):
            raise ValueError
        if arch >= Arch.XE3P and count == 2:
            sources[1] = _as_step(sources[1])
        return instruction._replace(dst=dst, sources=tuple(sources))
    if opcode in SENDS:
        return _send(instruction, unit, words, arch)
    if opcode in BRANCHES:
        if len(words) != BRANCHES[opcode]:
            raise ValueError
        return instruction._replace(targets=tuple(int(word.removeprefix("L")) for word in words))
    masks = [word.partition(":")[0] for word in words if not word.startswith("null")]
    return instruction._replace(sources=tuple(Immediate(int(mask, 16), TYPES["ud"]) for mask in masks))


def _match(pattern: re.Pattern[str], text: str) -> re.Match[str]:
    if (match := pattern.fullmatch(text)) is None:
        raise ValueError
    return match


@lru_cache(maxsize=1 << 14)
def _head(text: str, braces: str | None) -> tuple[Instruction, str]:
    """The instruction without operands, and the unit if it is a send."""
    parts = _match(_HEAD, text)
    stem, _, suffix = parts["name"].partition(".")
    name = parts["name"] if stem in FUNCTIONS else stem
    try:
        opcode = Opcode(name)
    except ValueError:
        raise Unimplemented(f"the instruction {name}") from None
    if opcode is Opcode.DNSCL and suffix != DNSCL_FORM:
        raise Unimplemented(f"the instruction {parts['name']}")
    predicate = None
    if parts["predicate"]:
        predicate = Predicate(bool(parts["inverted"]), parts["reduction"] or "", int(parts["group"] or 0))
    flag = parts["flag"] or parts["predicate"] or "f0.0"
    scoreboard, options = _braces(braces)
    depth, _, repeats = suffix.partition("x")
    instruction = Instruction(
        opcode,
        lanes=int(parts["lanes"]),
        no_mask=bool(parts["no_mask"]),
        first_lane=int(parts["first_lane"]),
        predicate=predicate,
        condition=Condition(parts["condition"]) if parts["condition"] else None,
        flag=2 * int(flag[1]) + int(flag[3]),
        saturate=bool(parts["saturate"]),
        scoreboard=scoreboard,
        options=options,
        systolic=Systolic(int(depth), int(repeats)) if opcode in DPAS else None,
        truth_table=int(suffix, 16) if opcode is Opcode.BFN else 0,
    )
    return instruction, suffix


def _braces(text: str | None) -> tuple[Scoreboard, frozenset[str]]:
    scoreboard, options = Scoreboard(), set()
    for item in text.split(",") if text else ():
        if token := re.fullmatch(r"\$(\d+)(.*)", item):
            scoreboard = scoreboard._replace(token=int(token[1]), use=TokenUse(token[2]))
        elif wait := re.fullmatch(r"(\w?)@([1-7])", item):
            scoreboard = scoreboard._replace(pipe=Pipe(wait[1]), distance=int(wait[2]))
        elif item in _OPTIONS:
            options.add(item)
        else:
            raise Unimplemented(f"the instruction option {item}")
    return scoreboard, frozenset(options)


@lru_cache(maxsize=1 << 15)
def parse_operand(text: str) -> Operand:
    """Raises `ValueError` if it is none."""
    value, _, type_name = text.partition(":")
    if type_name not in TYPES:
        if type_name in ("vf", "u2", "s2", "e2m1", "e3m0"):
            raise Unimplemented(f"operands of type {type_name}")
        raise ValueError
    type_ = TYPES[type_name]
    if value.startswith("0x"):
        return Immediate(int(value, 16), type_)

    parts = _match(_REGISTER, text)
    file = File(parts["file"])
    if file is File.NULL:
        return Register(file, 0, 0, type_)
    offset = int(parts["element"] or 0) * type_.bits // 8
    register = Register(file, int(parts["number"] or 0), offset, type_)
    if parts["address"]:
        register = Register(File.INDIRECT, int(parts["address"]), int(parts["displacement"] or 0), type_)
    register = register._replace(negated=bool(parts["negated"]), absolute=bool(parts["absolute"]))
    if parts["macro"] or parts["no_macro"]:
        return register._replace(vertical=1, macro=int(parts["macro"] or 8))
    match [int(number) for number in re.findall(r"\d+", parts["region"] or "0")]:
        case [vertical, width, horizontal] if width:
            return register._replace(vertical=vertical, width=width, horizontal=horizontal)
        case [vertical, horizontal]:
            return register._replace(vertical=horizontal or vertical)
        case [step]:
            return register._replace(vertical=step)
    raise ValueError


def _as_step(operand: Operand) -> Operand:
    """Xe3p's binary keeps no more of a second source's region."""
    if isinstance(operand, Register) and operand.vertical == operand.width * operand.horizontal:
        return operand._replace(vertical=operand.horizontal, width=1, horizontal=0)
    return operand


def _send(instruction: Instruction, unit: str, words: list[str], arch: Arch) -> Instruction:
    (dst, _), (addresses, address_registers), (data, data_registers) = map(_block, words[:3])
    *extras, bits = words[3:]
    if any(word.startswith("a0") for word in words[3:]):
        raise Unimplemented("a message descriptor in a register")
    has_result, ends_thread = dst.file is not File.NULL, "EOT" in instruction.options
    send = Send(instruction.lanes, register_bytes(arch), has_result, ends_thread, data_registers)
    if instruction.opcode is Opcode.SEND:
        (extended,) = (int(word, 16) for word in extras)
        if ":" not in words[2]:
            send = send._replace(data_registers=extended >> 6 & 31)
        message = decode_send(Descriptor(unit, int(bits, 16), extended & ~0x7FF), send)
    else:
        bases = [int(word.removeprefix("s0.")) for word in extras if not word.startswith("null")]
        send = send._replace(address_registers=address_registers, base_at=bases[0] if bases else None)
        message = decode_sendg(Descriptor(unit, int(bits, 16)), send)
    return instruction._replace(dst=dst, sources=(addresses, data), message=message)


@lru_cache(maxsize=1 << 12)
def _block(text: str) -> tuple[Register, int]:
    """The first register of `r8`, `r8:2` or `r8-r9`, and how many there are."""
    parts = _match(_BLOCK, text)
    if parts["first"] is None:
        return block_operand(None), int(parts["length"] or 0)
    first = int(parts["first"])
    return block_operand(first), int(parts["length"] or int(parts["last"] or first) - first + 1)
