"""Runs snippets of IR text in the simulator."""

import numpy as np

from gpujit.hw import GPUS
from gpujit.ir.dtypes import numpy_type
from gpujit.ir.layout import Layout
from gpujit.ir.parser import parse_stmt
from gpujit.ir.types import U8, parse_type
from gpujit.kernel import Launch
from gpujit.sim import Buffer, Simulation, Tensor

PROLOGUE = """\
alloc src[0](mem_usage: 0)@{global}
alloc dst[0](mem_usage: 0)@{global}
local_id0.u16 = (nil)
tg_idx0.s32 = (nil)
t.s32 = (s32(local_id0) / 16)
"""
PROLOGUE_LINES = PROLOGUE.count("\n")


def dtype(kind):
    return numpy_type(parse_type(kind))


def vector(type_, size):
    return Tensor(Layout.dense(type_, [("a", size)]), (size,))


def simulation(text, src=None, dst=64, threads=1, groups=1, gpu="xehpc", final=False, **options):
    """`dst` is a Buffer, or the size of an output of bytes. The text may use `t`, the thread's index."""
    data = np.zeros(64, np.uint8) if src is None else np.frombuffer(src.tobytes(), np.uint8)
    if isinstance(dst, int):
        dst = Buffer(vector(U8, dst), None, is_output=True)
    launch = Launch(GPUS[gpu], 16, 128, (groups, 1, 1), (threads, 1, 1))
    buffers = {"src": Buffer(vector(U8, data.size), data), "dst": dst}
    return Simulation(parse_stmt(PROLOGUE + text), launch, buffers, final=final, **options)


def alloc(name, size, facts="grf"):
    return f"alloc {name}[{size}](mem_usage: 0)@{{{facts}}}\n"


def send(shape, memory, where, regs, mask="(nil)", facts=None, xy="(nil), (nil)", pattern="(nil)"):
    facts = facts or ("slm lsc" if memory == "slm" else "a64 lsc")
    return f"{shape}({memory}, {where}, {regs}, {mask}, {xy}, {pattern})@{{{facts}}}\n"


def blocks(op, memory, buffer, size, start="0"):
    """Block messages that move `size` bytes, a multiple of 16, from or to `start`."""
    pieces = [(at, min(256, size - at) // 16) for at in range(0, size, 256)]
    return "".join(
        send(f"{op}.owordx{n}", memory, f"({start} + {at})", f"{buffer}[{at}]") for at, n in pieces
    )


def in_registers(text, result_bytes, threads=1, gpu="xehpc", permute="", **operands):
    """Load each operand into a buffer of its name, run `text`, and return the first bytes of `c`.

    With several threads, operands and the result have a leading axis for the thread.
    """
    rows = {name: np.frombuffer(a.tobytes(), np.uint8).reshape(threads, -1) for name, a in operands.items()}
    size = -(-result_bytes // 64) * 64
    rows.setdefault("c", np.zeros((threads, size), np.uint8))
    rows = {name: np.pad(row, ((0, 0), (0, -row.shape[1] % 64))) for name, row in rows.items()}
    src, head, start = np.concatenate(list(rows.values()), axis=1), "", 0
    for name, row in rows.items():
        head += alloc(name, row.shape[1], f"grf {permute}".strip() if name == "c" else "grf")
        head += blocks("load", "src", name, row.shape[1], f"((t * {src.shape[1]}) + {start})")
        start += row.shape[1]
    body = head + text + "\n" + blocks("store", "dst", "c", size, f"(t * {size})")
    outcome = simulation(body, src, size * threads, threads, gpu=gpu).run()
    assert outcome.fault is None, outcome.fault
    return outcome.outputs["dst"].reshape(threads, size)[:, :result_bytes].copy().reshape(-1)
