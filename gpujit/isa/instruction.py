"""One machine instruction, the same on every GPU and from either form, binary or text.

All are immutable tuples, and equal instructions mean the same, so they serve as keys of a cache.
"""

from __future__ import annotations

from enum import StrEnum
from typing import Final, NamedTuple

from gpujit.hw import Arch
from gpujit.ir.types import Type
from gpujit.isa.message import Message


class Opcode(StrEnum):
    """By its name in assembly. The function of `math` and `sync` is part of it."""

    # Moves and logic
    MOV = "mov"
    MOVI = "movi"  # lane i reads at the address in a0.i
    SHFL = "shfl.idx4"  # each 4-bit index in src1 picks a part of one of src0's 16 dwords
    SEL = "sel"
    CSEL = "csel"
    NOT = "not"
    AND = "and"
    OR = "or"
    XOR = "xor"
    BFN = "bfn"
    SHL = "shl"
    SHR = "shr"
    ASR = "asr"
    ROL = "rol"
    ROR = "ror"
    BFREV = "bfrev"
    BFE = "bfe"
    BFI1 = "bfi1"
    BFI2 = "bfi2"
    LZD = "lzd"
    FBH = "fbh"
    FBL = "fbl"
    CBIT = "cbit"

    # Arithmetic
    CMP = "cmp"
    CMPN = "cmpn"
    ADD = "add"
    ADD3 = "add3"
    ADDC = "addc"
    SUBB = "subb"
    AVG = "avg"
    MUL = "mul"
    MAC = "mac"
    MACH = "mach"
    MACL = "macl"
    MULLH = "mullh"
    MAD = "mad"
    MADM = "madm"
    FRC = "frc"
    RNDD = "rndd"
    RNDE = "rnde"
    RNDU = "rndu"
    RNDZ = "rndz"
    SRND = "srnd"
    DNSCL = "dnscl"  # only as `DNSCL_FORM`
    DP4A = "dp4a"
    DPAS = "dpas"
    DPASW = "dpasw"

    # The math unit
    MATH_INV = "math.inv"
    MATH_LOG = "math.log"
    MATH_EXP = "math.exp"
    MATH_SQT = "math.sqt"
    MATH_RSQT = "math.rsqt"
    MATH_SIN = "math.sin"
    MATH_COS = "math.cos"
    MATH_FDIV = "math.fdiv"
    MATH_POW = "math.pow"
    MATH_IDIV = "math.idiv"
    MATH_IQOT = "math.iqot"
    MATH_IREM = "math.irem"
    MATH_INVM = "math.invm"
    MATH_RSQTM = "math.rsqtm"
    MATH_TANH = "math.tanh"
    MATH_SIGM = "math.sigm"

    # Branches
    JMPI = "jmpi"
    IF = "if"
    ELSE = "else"
    ENDIF = "endif"
    WHILE = "while"
    BREAK = "break"
    GOTO = "goto"
    JOIN = "join"

    # Messages and waits
    SEND = "send"
    SENDG = "sendg"
    SENDGX = "sendgx"
    SYNC_NOP = "sync.nop"
    SYNC_ALLRD = "sync.allrd"
    SYNC_ALLWR = "sync.allwr"
    SYNC_FLUSH = "sync.flush"
    SYNC_BAR = "sync.bar"
    NOP = "nop"
    ILLEGAL = "illegal"


def _opcodes(names: str) -> list[Opcode]:
    return [Opcode(name) for name in names.split()]


# Of the instructions that compute.
SOURCE_COUNTS: Final = {
    **dict.fromkeys(_opcodes("mov not bfrev lzd fbh fbl cbit frc rndd rnde rndu rndz"), 1),
    **dict.fromkeys(_opcodes("math.inv math.log math.exp math.sqt math.rsqt math.rsqtm"), 1),
    **dict.fromkeys(_opcodes("math.sin math.cos math.tanh math.sigm"), 1),
    **dict.fromkeys(_opcodes("movi shfl.idx4 sel and or xor shl shr asr rol ror bfi1 cmp cmpn"), 2),
    **dict.fromkeys(_opcodes("add addc subb avg mul mac mach macl mullh srnd"), 2),
    **dict.fromkeys(_opcodes("math.fdiv math.pow math.idiv math.iqot math.irem math.invm"), 2),
    **dict.fromkeys(_opcodes("csel bfn bfe bfi2 add3 mad madm dnscl dp4a dpas dpasw"), 3),
}
DNSCL_FORM: Final = "hftoe2m1.mode0.rne"
# With the number of their targets.
BRANCHES: Final = {
    **dict.fromkeys(_opcodes("jmpi endif while join"), 1),
    **dict.fromkeys(_opcodes("if else break goto"), 2),
}
SENDS: Final = frozenset(_opcodes("send sendg sendgx"))
DPAS: Final = frozenset(_opcodes("dpas dpasw"))
MATH: Final = frozenset(opcode for opcode in Opcode if opcode.startswith("math."))


def takes_token(opcode: Opcode, has_doubles: bool, arch: Arch) -> bool:
    """Whether it finishes out of order. XeLPG leaves doubles to the math unit."""
    if opcode in MATH:
        return arch < Arch.XEHPC
    return opcode in SENDS or opcode in DPAS or (has_doubles and arch is Arch.XEHPG)


# By their names in assembly.
TYPES: Final = {
    **{"ub": Type("u8"), "uw": Type("u16"), "ud": Type("u32"), "uq": Type("u64"), "u4": Type("u4")},
    **{"b": Type("s8"), "w": Type("s16"), "d": Type("s32"), "q": Type("s64"), "s4": Type("s4")},
    **{"hf": Type("f16"), "bf": Type("bf16"), "f": Type("f32"), "df": Type("f64")},
    **{"bf8": Type("bf8"), "hf8": Type("hf8"), "tf32": Type("tf32")},
    **{"e2m1": Type("f4_e2m1"), "e3m0": Type("f4_e3m0")},
    **{"uv": Type("u4", 8), "v": Type("s4", 8)},
}


class File(StrEnum):
    """A register file, by the prefix of its registers' names."""

    NULL = "null"
    GRF = "r"
    INDIRECT = "r[a0]"  # general registers, from `offset` past the address in word `number` of a0
    ACCUMULATOR = "acc"
    FLAG = "f"
    ADDRESS = "a"
    SCALAR = "s"
    STATE = "sr"
    CONTROL = "cr"
    CHANNEL_ENABLE = "ce"
    NOTIFICATION = "n"
    TIMESTAMP = "tm"


class Register(NamedTuple):
    """A region: lane i is element `i // width * vertical + i % width * horizontal` from `offset`.

    A destination, and a source of three, has only a step: that is `vertical`, with a width of 1.
    Operands of `send` and `dpas` are whole blocks, whose size the message or `Systolic` gives.
    """

    file: File
    number: int
    offset: int  # in bytes; a flag register has four
    type: Type
    vertical: int = 0
    width: int = 1
    horizontal: int = 0
    negated: bool = False  # bitwise in a logical instruction
    absolute: bool = False
    macro: int | None = None  # of `madm` and `math.invm`: the accumulator with the extra bits, 8 for none

    def element(self, lane: int) -> int:
        return lane // self.width * self.vertical + lane % self.width * self.horizontal


def block_operand(number: int | None) -> Register:
    """An operand of a send, by its first register if it has any."""
    if number is None:
        return Register(File.NULL, 0, 0, TYPES["ud"])
    return Register(File.GRF, number, 0, TYPES["ud"])


class Immediate(NamedTuple):
    """`bits` is unsigned, and as wide as the type. `v` and `uv` are `s4x8` and `u4x8`, lane 0 lowest."""

    bits: int
    type: Type


Operand = Register | Immediate


class Condition(StrEnum):
    EQ = "eq"
    NE = "ne"
    GT = "gt"
    GE = "ge"
    LT = "lt"
    LE = "le"
    OVERFLOW = "ov"
    UNORDERED = "un"
    EARLY_OUT = "eo"


class Predicate(NamedTuple):
    """Lane i obeys bit i of the instruction's flag, or `any` or `all` of its group of bits."""

    inverted: bool = False
    reduction: str = ""  # "any" or "all"
    group: int = 0  # bits that are reduced together; 0 stands for the execution size


class Pipe(StrEnum):
    """Where in-order instructions queue."""

    OWN = ""  # implied by the waiting instruction
    ALL = "A"
    FLOAT = "F"
    INTEGER = "I"
    LONG = "L"
    MATH = "M"
    SCALAR = "S"


class TokenUse(StrEnum):
    SET = ""
    SOURCE = ".src"  # waits until the token's holder has read its sources
    DESTINATION = ".dst"  # waits until it has written its result


class Scoreboard(NamedTuple):
    """What an instruction waits for, and the token that it takes."""

    distance: int = 0  # waits for the instruction this far back in `pipe`
    pipe: Pipe = Pipe.OWN
    token: int | None = None
    use: TokenUse = TokenUse.SET


class Systolic(NamedTuple):
    """`dpas.8x4` has a depth of 8 and 4 repeats."""

    depth: int
    repeats: int


class Instruction(NamedTuple):
    opcode: Opcode
    lanes: int = 1  # the execution size
    dst: Register | None = None
    sources: tuple[Operand, ...] = ()  # of a send: addresses, then data
    no_mask: bool = True  # runs whichever lanes were dispatched or branched away
    first_lane: int = 0  # the channel offset, into the masks
    predicate: Predicate | None = None
    condition: Condition | None = None
    flag: int = 0  # of both predicate and condition, counting 16-bit halves: f1.0 is 2
    saturate: bool = False
    scoreboard: Scoreboard = Scoreboard()
    options: frozenset[str] = frozenset()  # Atomic, AccWrEn, EOT, Fwd, NoAccSBSet, Serialize
    targets: tuple[int, ...] = ()  # indices of instructions: the jump, then where all lanes meet again
    systolic: Systolic | None = None
    message: Message | None = None
    truth_table: int = 0  # of `bfn`: bit `src0 + 2 * src1 + 4 * src2` is the result
