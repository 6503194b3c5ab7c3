"""The binary decoder, against oneDNN's own listing of the same words."""

from contextlib import suppress
from pathlib import Path
from random import Random

import pytest

from gpujit.errors import Unimplemented
from gpujit.hw import Arch
from gpujit.isa.decoder import decode
from gpujit.isa.instruction import Opcode
from gpujit.isa.kernel import BadMachineCode
from gpujit.isa.printer import format_instruction
from gpujit.isa.syntax import parse_instruction

ROWS = [line.split(" ", 2) for line in Path(__file__).with_name("words.txt").read_text().splitlines()[1:]]
WORDS = [(Arch[arch], bytes.fromhex(word), text) for arch, word, text in ROWS]
MOV = int.from_bytes(bytes.fromhex("610010802002057c0500460000000000"), "little")
NOP = 0x60


def code(*words):
    return b"".join(word.to_bytes(16, "little") for word in words)


def jump(offset):
    return 0x20 | 1 << 46 | offset % 2**32 << 96


@pytest.mark.parametrize(("arch", "word", "text"), WORDS, ids=[f"{row[0]} {row[2]}" for row in ROWS])
def test_binary_and_text_give_one_instruction(arch, word, text):
    (instruction,) = decode(word, arch)
    assert instruction == parse_instruction(text, arch)
    assert instruction == parse_instruction(format_instruction(instruction), arch)


def test_targets_are_indices():
    instructions = decode(code(NOP, jump(32), jump(32), jump(-48), NOP), Arch.XE2)
    assert [instruction.targets for instruction in instructions] == [(), (3,), (4,), (0,), ()]


def test_xe3p_gave_two_functions_of_math_a_new_meaning():
    word = code(MOV & ~0xFF | 0x38 | 9 << 92)
    assert decode(word, Arch.XE3)[0].opcode is Opcode.MATH_FDIV
    assert decode(word, Arch.XE3P)[0].opcode is Opcode.MATH_TANH


@pytest.mark.parametrize(
    ("damaged", "message"),
    [
        (code(NOP)[:9], "9 bytes are not a whole number"),
        (code(NOP, 0x3F), "instruction 2: no instruction has the code 0x3f"),
        (code(MOV | 15 << 36), "instruction 1: no type has the code 0xf"),
        (code(MOV | 7 << 18), "an execution size of 128"),
        (code(NOP, jump(-32)), "instruction 2: a branch out of the kernel"),
        (code(jump(8), NOP), "into the middle of an instruction"),
    ],
)
def test_damage_is_named(damaged, message):
    with pytest.raises(BadMachineCode, match=message):
        decode(damaged, Arch.XE2)


@pytest.mark.parametrize(
    ("word", "name"),
    [(0x5C, "bdpas"), (0x2C, "call"), (MOV | 1 << 29, "compacted"), (0x31 | 1 << 48, "in a register")],
)
def test_what_we_lack_is_named(word, name):
    with pytest.raises(Unimplemented, match=name):
        decode(code(word), Arch.XE3P)


def test_any_word_decodes_and_prints_or_is_refused():
    random, printed = Random(0), []
    for arch, word, _ in WORDS:
        for _ in range(60):
            flipped = int.from_bytes(word, "little") ^ 1 << random.randrange(128) ^ 1 << random.randrange(128)
            with suppress(BadMachineCode, Unimplemented):
                printed += map(format_instruction, decode(code(flipped), arch))
    assert len(printed) > 30 * len(WORDS)
