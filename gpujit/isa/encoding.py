"""Where each field lies in the 128 bits of an instruction, and what its codes mean.

The source is `Instruction12` in nGEN's `ngen_gen12.hpp`. XeHPC moved some fields, to reach into
64-byte registers; Xe3p took the regions of second sources away, to reach 512 registers.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Final, NamedTuple, TypeVar

from gpujit.hw import Arch
from gpujit.isa.fields import Field, bits
from gpujit.isa.instruction import MATH, SOURCE_COUNTS, TYPES, Condition, File, Opcode, Pipe
from gpujit.isa.kernel import BadMachineCode

INSTRUCTION_BYTES: Final = 16
ABSENT: Final = Field()

_T = TypeVar("_T")


def look_up(table: Mapping[int, _T], code: int, what: str) -> _T:
    if code not in table:
        raise BadMachineCode(f"no {what} has the code {code:#x}")
    return table[code]


def _runs(runs: dict[int, str]) -> dict[int, str]:
    """Each run of names has consecutive codes."""
    return {first + i: name for first, names in runs.items() for i, name in enumerate(names.split())}


OPCODES: Final = _runs(
    {
        0x00: "illegal sync",
        0x20: "jmpi brd if brc else endif",
        0x27: "while break cont halt calla call ret goto join wait send sendc sendg sendgc sendgx sendgxc",
        0x38: "math lfsr",
        0x40: "add mul avg frc rndu rndd rnde rndz mac mach lzd fbh fbl cbit addc subb shfl",
        0x52: "add3 macl srnd dnscl",
        0x58: "dp4a dpas dpasw mad bdpas madm",
        0x5F: "mullh nop mov sel movi not and or xor shr shl smov bfn asr",
        0x6E: "ror rol cmp cmpn csel",
        0x77: "bfrev bfe bfi1 bfi2",
    }
)
FUNCTIONS: Final = {
    "math": _runs({1: "inv log exp sqt rsqt sin cos", 9: "fdiv pow idiv iqot irem invm rsqtm"}),
    "shfl": {6: "idx4"},
    "sync": _runs({0: "nop", 2: "allrd allwr", 12: "flush", 14: "bar host"}),
}
REPLACED_ON_XE3P: Final = {"math.fdiv": "math.tanh", "math.pow": "math.sigm"}
WITH_CONTROL_BYTE: Final = frozenset({Opcode.BFN, Opcode.DNSCL})  # in place of modifiers and a condition
DNSCL_CONTROL: Final = 0x09  # of `DNSCL_FORM`
WITH_EXTRA_BITS: Final = frozenset({Opcode.MATH_INVM, Opcode.MATH_RSQTM, Opcode.MADM})

_TYPE_NAMES: Final = _runs({0: "ub uw ud uq b w d q bf8 hf f df hf8 bf tf32"})
REGISTER_TYPES: Final = {code: TYPES[name] for code, name in _TYPE_NAMES.items()}
IMMEDIATE_TYPES: Final = {**REGISTER_TYPES, 0: TYPES["uv"], 4: TYPES["v"]}
SUB_BYTE_TYPES: Final = {  # of dpas, by the byte type and the precision
    (TYPES[whole], precision): TYPES[part]
    for whole, precision, part in (("ub", 1, "u4"), ("b", 1, "s4"), ("bf8", 1, "e3m0"), ("bf8", 2, "e2m1"))
}
PACKED_FLOATS: Final = 8  # the immediate type `vf`
CONDITIONS: Final = {
    code: Condition(name) for code, name in _runs({1: "eq ne gt ge lt le", 8: "ov un"}).items()
}
SPECIAL_FILES: Final = {
    code: File(name) for code, name in _runs({0: "null a acc f ce", 6: "s sr cr n", 12: "tm"}).items()
}
UNITS: Final = _runs({1: "ugml smpl gtwy dc2 rc urb ts rta dcro dc0 pixi dc1 tgm slm ugm"})
PIPES: Final = dict(enumerate(Pipe))
PIPES_BEFORE_XEHPC: Final = {0: Pipe.OWN, 1: Pipe.ALL, 2: Pipe.FLOAT, 3: Pipe.INTEGER, 10: Pipe.LONG}

OPCODE: Final = bits(0, 8)
INVERTED: Final = bits(28)
COMPACTED: Final = bits(29)
NO_MASK: Final = bits(31)
ATOMIC: Final = bits(32)
VARIANT: Final = bits(33)  # AccWrEn, Serialize or Fwd, by opcode
SATURATE: Final = bits(34)
DST_TYPE: Final = bits(36, 4)
SRC0_TYPE: Final = bits(40, 4)
FIRST_IS_IMMEDIATE: Final = bits(46)
LAST_IS_IMMEDIATE: Final = bits(47)
FUNCTION: Final = bits(92, 4)  # or the condition, or a send's unit

IMMEDIATE: Final = bits(96, 32) + bits(64, 32)
JUMPS: Final = (bits(96, 32), bits(64, 32))  # in bytes, from the branch itself
CONTROL_BYTE: Final = bits(84, 4) + bits(92, 4)
REPEATS: Final = bits(43, 3)
DEPTH: Final = bits(48, 2)


class Controls(NamedTuple):
    scoreboard: Field
    lanes: Field
    first_lane: Field
    lane_unit: int
    flag: Field
    predicate: Field


def controls(arch: Arch) -> Controls:
    if arch < Arch.XEHPC:
        return Controls(bits(8, 8), bits(16, 3), bits(19, 3), 4, bits(22, 2), bits(24, 4))
    return Controls(bits(8, 10), bits(18, 3), bits(24, 2), 8, bits(21, 3), bits(26, 2))


class SendFields(NamedTuple):
    descriptor: Field
    extended: Field  # from its bit 11
    data_registers: Field
    ends_thread: Field
    in_register: Field  # parts of the descriptor that we cannot know
    address_registers: Field = ABSENT
    has_base: Field = ABSENT
    base: Field = ABSENT  # in qwords of s0


SEND: Final = SendFields(
    descriptor=Field((81, 11), (113, 9), (51, 5), (67, 5), (122, 2)),
    extended=Field((35, 13), (64, 2), (96, 2), (124, 4)),
    data_registers=bits(99, 5),
    ends_thread=bits(34),
    in_register=bits(48, 2),
)
SENDG: Final = SendFields(
    descriptor=Field((112, 16), (80, 12), (96, 2), (64, 2), (48, 8), (36, 7)),
    extended=ABSENT,
    data_registers=bits(99, 5),
    ends_thread=bits(32),
    in_register=bits(35),
    address_registers=bits(67, 5),
    has_base=bits(34),
    base=bits(43, 3),
)
# Of the destination, the addresses and the data: a register, then whether it is a general one.
# `sendgx` makes that the ninth bit of the register, and takes r511 for null.
SEND_OPERANDS: Final = (bits(56, 8) + bits(50), bits(72, 8) + bits(66), bits(104, 8) + bits(98))
SENDG_OPERANDS: Final = (bits(56, 8) + bits(33), *SEND_OPERANDS[1:])


class OperandFields(NamedTuple):
    type: Field
    immediate: Field = ABSENT  # with it, no other field but the type counts
    is_general: Field = ABSENT
    number: Field = ABSENT
    subregister: Field = ABSENT
    subregister_unit: int = 1
    odd_byte: Field = ABSENT
    is_indirect: Field = ABSENT  # if so, the next two take the place of the register
    address_register: Field = ABSENT
    displacement: Field = ABSENT
    modifiers: Field = ABSENT
    precision: Field = ABSENT  # of dpas: halves or quarters of a byte
    # A region has one of five forms. In all, a stride of 0 has code 0 and one of 2**n has n + 1.
    horizontal: Field = ABSENT  # alone, a step
    width: Field = ABSENT  # with `horizontal` and `vertical`, a whole region
    vertical: Field = ABSENT
    short_vertical: Field = ABSENT  # the step where `horizontal` is 0: one of 0, 1, 4 and 8
    log_step: Field = ABSENT
    is_scalar: Field = ABSENT  # or else its lanes lie as the destination's do

    @property
    def mask(self) -> int:
        mask = 0
        for field in self:
            if isinstance(field, Field):
                mask |= field.mask
        return mask


def _register(arch: Arch, at: int, type_: Field, high_bit: int) -> OperandFields:
    number = bits(at + 8, 8)
    return OperandFields(
        type=type_,
        is_general=bits(at + 2),
        number=number + bits(high_bit) if arch >= Arch.XE3P else number,
        subregister=bits(at + 3, 5),
        subregister_unit=2 if arch >= Arch.XEHPC else 1,
    )


def _destination(arch: Arch, type_: Field, high_bit: int) -> OperandFields:
    return _register(arch, 48, type_, high_bit)._replace(odd_byte=bits(33) if arch >= Arch.XEHPC else ABSENT)


def _source(arch: Arch, at: int, type_: Field, modifiers: Field, high_bit: int) -> OperandFields:
    source = _register(arch, at, type_, high_bit)._replace(
        is_indirect=bits(at + 16), modifiers=modifiers, horizontal=bits(at, 2), width=bits(at + 17, 3)
    )
    source = source._replace(address_register=bits(at + 12, 4), displacement=bits(at + 2, 10))
    if arch < Arch.XEHPC:
        return source._replace(vertical=bits(at + 20, 4))
    return source._replace(vertical=bits(at + 20, 3), odd_byte=bits(at + 23))


def short_form(arch: Arch, opcode: Opcode, has_immediate: bool) -> list[OperandFields]:
    """The destination and one or two sources, of which the last may be an immediate."""
    count, dst_high_bit = SOURCE_COUNTS[opcode], 96
    if has_immediate:
        dst_high_bit = 44 if count == 1 else 46
    dst = _destination(arch, DST_TYPE, dst_high_bit)._replace(is_indirect=bits(35), horizontal=bits(48, 2))
    first = _source(arch, 64, SRC0_TYPE, bits(44, 2), high_bit=43 if has_immediate else 97)
    if arch >= Arch.XE3P and (count == 2 or opcode in MATH):  # a float if the destination is one
        first = first._replace(type=bits(40, 3) + bits(39))
    if count == 1:
        return [dst, OperandFields(SRC0_TYPE, IMMEDIATE) if has_immediate else first]

    second = _source(arch, 96, bits(88, 4), bits(120, 2), high_bit=122)
    if arch >= Arch.XE3P:
        second = second._replace(horizontal=ABSENT, width=ABSENT, vertical=ABSENT, is_scalar=bits(116))
    return [dst, first, OperandFields(bits(88, 4), bits(96, 32)) if has_immediate else second]


def long_form(
    arch: Arch, opcode: Opcode, first_is_immediate: bool, last_is_immediate: bool
) -> list[OperandFields]:
    """The destination and three sources. One bit says for all of them whether they are floats."""
    is_float = bits(39)
    dst = _destination(arch, DST_TYPE, high_bit=96)
    first = _register(arch, 64, bits(40, 3) + is_float, high_bit=97)
    second = _register(arch, 96, bits(88, 3) + is_float, high_bit=83)
    third = _register(arch, 112, bits(80, 3) + is_float, high_bit=91)
    if opcode in (Opcode.DPAS, Opcode.DPASW):
        second, third = second._replace(precision=bits(86, 2)), third._replace(precision=bits(84, 2))
        return [dst._replace(odd_byte=ABSENT), first, second, third]

    first = first._replace(modifiers=bits(44, 2), horizontal=bits(64, 2), short_vertical=bits(35) + bits(43))
    third = third._replace(horizontal=bits(112, 2))
    if opcode not in WITH_CONTROL_BYTE:
        second, third = second._replace(modifiers=bits(86, 2)), third._replace(modifiers=bits(84, 2))
    if arch >= Arch.XE3P:
        dst, second = dst._replace(log_step=bits(48)), second._replace(is_scalar=bits(49))
    else:
        dst = dst._replace(log_step=bits(48, 2))
        second = second._replace(horizontal=bits(96, 2), short_vertical=bits(83) + bits(91))
    if first_is_immediate:
        first = OperandFields(first.type, bits(64, 16))
    if last_is_immediate:
        third = OperandFields(third.type, bits(112, 16))
    return [dst, first, second, third]
