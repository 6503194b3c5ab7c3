"""The machine's instruction set and memory formats, shared by the lowering and the machine.

Each thread has a frame. Offsets from 0 up hold registers and temporaries. Offsets below 0 hold
constants and scalars that never change once computed. Between instructions an integer lane is 64
bits wide, or 32 in the `modular` family. A float lane is f32 or f64, and the lanes of a bool are the
bits of one integer.
"""

from __future__ import annotations

from enum import IntEnum
from itertools import product
from typing import Final

# An instruction is eight int32 fields. DST, A, B and C are mostly frame offsets and N is a count.
# AUX is a jump's target or an offset into the program's tables.
OP, DST, A, B, C, N, AUX, LINE = range(8)
INSTRUCTION_BYTES: Final = 32

# Vector instructions work in whole chunks of lanes, so they read and write up to a multiple of this.
CHUNK: Final = 8
MAX_LANES: Final = 64
FRAME_SLACK: Final = 1024  # bytes after the frame, for those reads

# Fixed slots of every frame.
GROUP_SLOT: Final = -8
THREAD_SLOT: Final = -16
OVERFLOW_SLOT: Final = -24  # the last line at which this thread's s32 arithmetic wrapped
POISON_SLOT: Final = -32  # what undefined bytes hold
ZERO_SLOT: Final = -160  # 128 zero bytes

# They branch, block or can fault. `shortcuts.py` runs the easy cases, and `interpreter.py` the rest.
JUMP, JUMP_UNLESS, REPEAT, CHECK_DIVISOR, SIGNAL, WAIT, EXCHANGE = range(7)
BLOCK, SCATTERED, BLOCK_2D, ELTWISE, TRAP, END = range(7, 13)
JUMPS: Final = (JUMP, JUMP_UNLESS, REPEAT)

DWORD_OPS: Final = ("add", "sub", "mul", "mad", "shl", "shr", "lshr", "min", "max", "and", "or", "xor")
QWORD_OPS: Final = ("add", "mad", "and", "or")  # the most frequent on addresses and masks
INT_OPS: Final = (*DWORD_OPS, "div", "mod")
ROUNDINGS: Final = ("trunc", "rint", "floor", "ceil", "trunc_unless")
FLOAT_OPS: Final = ("add", "sub", "mul", "mad", "div", "min", "max", "prelu", *ROUNDINGS)
NEAREST_BIT: Final = 0x1000  # of the dword at C, which `trunc_unless` obeys: the GPU's cr0
COMPARISONS: Final = ("lt", "le", "eq", "ne")
_NARROW_INTS: Final = ("s8", "u8", "s16", "u16")
_WIDENED: Final = (*_NARROW_INTS, "s32", "u32")
_VIA_F32: Final = (*_NARROW_INTS, "s32", "f16", "bf16", "bf8", "hf8", "f64")
CONVERSIONS: Final = (
    *[(kind, "s64") for kind in (*_WIDENED, "f64")],
    *[("s64", kind) for kind in ("s8", "s16", "s32", "f32", "f64")],
    *[(kind, "f32") for kind in _VIA_F32],
    *[("f32", kind) for kind in _VIA_F32],
    *[(kind, "s32") for kind in _NARROW_INTS],
    *[(kind, "s16") for kind in ("s8", "u8", "s32")],
    *[(kind, "s8") for kind in ("s16", "s32")],
)
MOVE_SIZES: Final = (64, 32, 16, 8, 4, 2, 1)
STRIDED_MOVES: Final = ((1, 2), (1, 4), (2, 2), (2, 4), (4, 2), (4, 4))  # element bytes, and the step
MAD_WAYS: Final = 4
SHARING_WAYS: Final = 8  # of chains that multiply the same vectors by other scalars
DPAS_SIMDS: Final = (8, 16, 32)
MAD_SHAPES: Final = (("f32", 32), ("f32", 16), ("f32", 8), ("s32", 16), ("s32", 8), ("f64", 8))

# What a message does with memory. The actions after PREFETCH are atomic.
LOAD, STORE, PREFETCH, ADD_F32, ADD_F64, ADD_S32, SWAP_32, SWAP_64 = range(8)
_BLOCK_SIZES: Final = (16, 32, 64, 128, 256, 512)

# A name is a family and its parameters. They touch only the frame, but for `block` in `shortcuts.py`.
_VECTOR_INSTRUCTIONS: Final[tuple[tuple[str | int, ...], ...]] = (
    *[("int", op, lanes) for op in INT_OPS for lanes in (1, CHUNK)],
    *[("modular", op, 4, lanes) for op in DWORD_OPS for lanes in (1, CHUNK)],
    *[("modular", op, 8, lanes) for op in QWORD_OPS for lanes in (1, CHUNK)],
    *[("carry", op, lanes) for op in ("add", "sub") for lanes in (1, CHUNK)],
    *[("float", op, kind) for op in FLOAT_OPS for kind in ("f32", "f64")],
    *[("compare", op, kind, CHUNK) for op in COMPARISONS for kind in ("s32", "s64", "f32", "f64")],
    *[("compare", op, kind, 1) for op in COMPARISONS for kind in ("s32", "s64")],
    *[("flag", size) for size in (2, 4)],
    *[("select", *shape) for shape in ((4, CHUNK), (8, CHUNK), (8, 1))],
    *[("splat", size) for size in (4, 8)],
    *[("convert", *pair) for pair in CONVERSIONS],
    *[("widen", kind) for kind in _WIDENED],
    *[("copy", size) for size in (0, 2, 4, 8)],
    *[("move", size) for size in MOVE_SIZES],
    *[(family, *shape) for family in ("pack", "spread") for shape in STRIDED_MOVES],
    ("lookup",),
    ("fill",),
    *[("interleave", size) for size in (1, 2)],
    *[("mad", *shape, stride, ways) for shape in MAD_SHAPES for stride in (0, 1) for ways in (1, MAD_WAYS)],
    *[("mad", *shape, 0, SHARING_WAYS) for shape in MAD_SHAPES],
    *[
        ("dpas", *shape, simd)
        for shape in (("f32", 1, 8), ("f32", 2, 8), ("f32", 4, 8), ("s16", 4, 8), ("s16", 4, 1))
        for simd in DPAS_SIMDS
    ],
    *[("dot", signed, depth, simd) for signed in ("src1", "src2") for depth in (1, 8) for simd in DPAS_SIMDS],
    *[("dot", "bf16", 8, simd) for simd in DPAS_SIMDS],
    *[("block", *kind) for kind in product((LOAD, PREFETCH), _BLOCK_SIZES, (False, True))],
)
OPCODES: Final = {name: code for code, name in enumerate(_VECTOR_INSTRUCTIONS, END + 1)}

SWAP_PLANE: Final = 256  # bytes from a compare-and-swap's expected values, which it replaces, to its new ones

# A message's entry in the tables. One with a single slot has SLOT_STRIDE bytes under each mask bit.
BUFFER, ACTION, MASK_LANES = range(3)
SLOT_BYTES, SLOT_STRIDE, ALIGNMENT, LEAST_ALIGNMENT, FILLS_SLOT, SLOT_FILL = range(3, 9)
ELEMENT_BYTES, COUNT, HEIGHT, WIDTH, ROW_STRIDE, BLOCK_STRIDE = range(3, 9)
PITCH_ALIGNMENT, BASE_ALIGNMENT, MAX_PITCH = range(9, 12)

# Global buffer i lies around address (i + 1) << ADDRESS_SHIFT, so no stray address finds another.
ADDRESS_SHIFT: Final = 44
BY_ADDRESS: Final = -1  # as a message's BUFFER
NO_BUFFER: Final = -1  # as the machine's FAULT_BUFFER

ELTWISE_ALGORITHMS: Final = (
    *("elu", "tanh", "sqrt", "soft_relu", "logistic", "exp", "gelu_tanh", "gelu_erf", "swish"),
    *("log", "pow", "round", "hardswish", "hardsigmoid", "mish", "exp2", "log2"),
)

# The rest describes the int64 records of a running machine. One for each global or SLM buffer:
ADDRESS, SIZE, BASE, KIND, SHADOW, GRANULE_SHIFT, SHADOW_BYTES = range(7)
STRAY_LINE, STRAY_THREAD, STRAY_OFFSET, STRAY_KIND = range(7, 11)  # the first read of the worst kind
LAST_OFFSET: Final = 11  # of a block load, to guess the next ones
STARTS_UNDEFINED, HAS_PAGES, MAY_MISALIGN, MAY_RACE = range(12, 16)
FREE_BYTES: Final = (
    16  # from its start: defined, and not written in this launch, so loads there need no checks
)
BUFFER_WORDS: Final = 17
INPUT, OUTPUT, SHARED_LOCAL, HOLLOW, PAGED_INPUT = range(5)  # KIND; a hollow buffer has bounds but no memory
PREFETCH_OUTSIDE, READ_OUTSIDE, READ_UNWRITTEN, READ_RACING = range(1, 5)  # STRAY_KIND

# Buffers too large to hold keep only the pages that are used, all in one pool. A hash table finds them.
# An entry is a page's global address over PAGE_BYTES, or 0, then the page's number in the pool.
PAGE_SHIFT: Final = 8
PAGE_BYTES: Final = 1 << PAGE_SHIFT

# An output's shadow has a uint16 for each granule: 0, its writer's tag, or one of these.
EARLIER_TAG: Final = 1  # an earlier step wrote it
ATOMIC_TAG: Final = 0xFFFF
TAG_MODULUS: Final = 65521  # a prime, so that no grid maps two racing threads to one tag throughout

COARSEST_SLM_SHIFT: Final = 5  # a granule of SLM starts this large, and shrinks when an access splits one
STAMP_SHIFT: Final = 8  # the low bits of a stamp in SLM's shadow, which name the thread

# One for each thread of the group that is running:
PC, STATUS, SIGNALS, WAITS, STEPS = range(5)
THREAD_WORDS: Final = 5
READY, AT_BARRIER, AT_EXCHANGE, FINISHED = range(4)  # STATUS

# And one for the machine. A thread's number counts through the whole launch.
CODE, TABLES, BUFFERS, BUFFER_COUNT, THREADS, GROUP_SIZE, FRAMES, FRAME_STRIDE = range(8)
FIRST_GROUP, END_GROUP, PROGRAM_STEPS, THREAD_STEP_LIMIT, STEPS_LEFT, POISON, IS_CONCURRENT = range(8, 15)
THREAD, CURRENT_LINE, STAMP, ORDERED_BELOW, PHASE, ARRIVED, BARRIER_LINE = range(15, 22)
FAULT_BUFFER, FAULT_OFFSET, FAULT_DETAIL, OVERFLOW_LINE, OVERFLOW_THREAD = range(22, 27)
WATCHED_ADDRESS, WATCHED_THREAD, WATCHED_LINE, FRAME, UNALIGNED_LINE, TAG = range(27, 33)
GLOBAL_COUNT, READABLE_TAG, PAGE_TABLE, PAGE_TABLE_MASK, PAGES_USED, PAGE_LIMIT, MASK = range(33, 40)
# Then the last offset of each 2D send, by the low bits of its line, to guess its next.
LAST_OFFSETS: Final = 40
REMEMBERED_SENDS: Final = 1024
MACHINE_WORDS: Final = LAST_OFFSETS + REMEMBERED_SENDS


class Stop(IntEnum):
    """Why the machine stopped."""

    DONE = 0
    OUT_OF_BOUNDS = 1
    READ_ONLY = 2
    MISALIGNED = 3
    ILLEGAL_2D = 4
    WRITE_RACE = 5
    SLM_RACE = 6
    DIVERGENT_LANES = 7
    DIVERGENT_BARRIER = 8
    UNPAIRED_BARRIER = 9
    DEADLOCK = 10
    ZERO_DIVISOR = 11
    ENDLESS = 12
    ADDRESS_OVERFLOW = 13
    WILD_ADDRESS = 14
    BARRIER_HEADER = 15
    TRAP = 16
    OUT_OF_PAGES = 17


# The FAULT_DETAIL of ILLEGAL_2D indexes this.
RULES_2D: Final = (
    "its base is misaligned for this GPU",
    "its surface width or pitch is outside 64 to 2^24 bytes, or its height outside 1 to 2^24 rows",
    "its surface width or x is not a multiple of 4 bytes",
    "its pitch is less than its surface width",
    "its pitch is misaligned for this GPU",
    "its header states another block shape",
    "a pitch of 2^24 bytes does not work on this GPU",
)
