"""Runs snippets of assembly in the simulator."""

from dataclasses import replace

import numpy as np

from gpujit.hw import Arch
from gpujit.ir.types import U8
from gpujit.isa.kernel import Argument, ArgumentKind
from gpujit.sim import Buffer, Dispatch, Kind, MachineSimulation, Pointer
from tests.support.assembly import assembled
from tests.support.simulate import vector

# LSC descriptors, on registers of 64 bytes.
LOAD_64, STORE_64 = "0x0 0x210d580", "0x0 0x200d584"
LOAD_256, STORE_256 = "0x0 0x240f580", "0x0 0x200f584"
SLM_LOAD_64, SLM_STORE_64 = "0x0 0x210d500", "0x0 0x200d504"
BARRIER = """
mov (1|M0) r9.4<1>:hf 0x0:hf
mov (2|M0) r9.10<1>:ub r0.11<0;1,0>:ub
send.gtwy (1|M0) null r9 null:0 0x0 0x2000004
sync.bar (1|M0) null:ud
"""


def dispatch(text, src="src", dst="dst", threads=1, groups=1, arch=Arch.XE2, slm=0):
    """The pointers are r4.0 and r4.1. An instruction with no prefix is NoMask, and one with `()` is not."""
    lines = [line.strip() for line in text.strip().splitlines()]
    prefixed = [line if line[:1] in ("", "(", "L") else f"(W) {line}" for line in lines]
    kernel = replace(
        assembled("\n".join(line.removeprefix("()") for line in prefixed), arch),
        arguments=tuple(Argument(ArgumentKind.POINTER, 8 * index, 8, index) for index in range(2)),
        inline_bytes=32,
        payload_register=4,
        slm_bytes=slm,
        has_barrier=True,
    )
    pointers = [Pointer(name) if isinstance(name, str) else name for name in (src, dst)]
    return Dispatch(kernel, (16 * threads * groups, 1, 1), (16 * threads, 1, 1), pointers)


def simulation(steps, src=None, dst=64, **more):
    """`dst` is a Buffer, or the size of an output of bytes. The snippets need no waits."""
    data = np.arange(256, dtype=np.uint8) if src is None else np.frombuffer(src.tobytes(), np.uint8)
    if isinstance(dst, int):
        dst = Buffer(vector(U8, dst), None, is_output=True)
    result = MachineSimulation(steps, {"src": Buffer(vector(U8, data.size), data), "dst": dst, **more})
    result.waive(Kind.SCOREBOARD)
    return result


def load(register, offset=0, descriptor=LOAD_256):
    address = f"add (1|M0) r5.0<1>:uq r4.0<0;1,0>:uq {offset:#x}:d"
    return f"{address}\nsend.ugm (1|M0) r{register} r5 null:0 {descriptor}\n"


def store(register, offset="0x0:d", registers=4):
    address = f"add (1|M0) r5.0<1>:uq r4.1<0;1,0>:uq {offset}"
    descriptor = STORE_256 if registers == 4 else STORE_64
    return f"\n{address}\nsend.ugm (1|M0) null r5 r{register}:{registers} {descriptor}\n"


def computed(text, dtype, *operands):
    """With the operands in r10, r20 and so on, and zeros from r90: the 256 bytes from r90 afterwards."""
    blocks = [np.frombuffer(operand.tobytes().ljust(512, b"\0"), np.uint8) for operand in operands]
    head = "mov (32|M0) r90.0<1>:ud 0x0:ud\nmov (32|M0) r92.0<1>:ud 0x0:ud\n"
    for index in range(len(blocks)):
        head += load(10 + 10 * index, 512 * index) + load(14 + 10 * index, 512 * index + 256)
    run = simulation([dispatch(head + text + store(90))], np.concatenate(blocks) if blocks else None, 256)
    run.waive(Kind.ILLEGAL_REGION)
    outcome = run.run()
    assert outcome.fault is None, outcome.fault
    return outcome.outputs["dst"].view(dtype)
