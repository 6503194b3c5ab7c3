"""Each kind of message against a plain NumPy statement of it."""

import numpy as np
import pytest

from gpujit.ir.types import U8
from gpujit.sim import Buffer
from tests.support.simulate import alloc, blocks, dtype, send, simulation, vector

SRC = np.random.default_rng(0).integers(1, 256, 4096, np.uint8)


def listed(values):
    return f"({', '.join(str(value).lower() for value in np.asarray(values).tolist())})"


def loaded(text, size, codegen_faults=True):
    """The registers `c`, which start as the first bytes of SRC."""
    body = alloc("c", size) + blocks("load", "src", "c", size) + text + blocks("store", "dst", "c", size)
    outcome = simulation(body, SRC, size, codegen_faults=codegen_faults).run()
    assert outcome.fault is None, outcome.fault
    return outcome.outputs["dst"]


def stored(text, size=4096, **launch):
    """The output, which starts as zeros, with the registers `c` holding the first bytes of SRC."""
    dst = Buffer(vector(U8, size), np.zeros(size, np.uint8), is_output=True, must_be_written=False)
    outcome = simulation(alloc("c", 512) + blocks("load", "src", "c", 512) + text, SRC, dst, **launch).run()
    assert outcome.fault is None, outcome.fault
    return outcome.outputs["dst"]


@pytest.mark.parametrize(("slot", "size"), [("byte", 1), ("u16", 2), ("bytex4", 4), ("u32", 4), ("u64", 8)])
@pytest.mark.parametrize("fill", ["", ".nofill", "pattern"])
@pytest.mark.parametrize("header", [False, True])
def test_scattered_load(slot, size, fill, header):
    random, stride = np.random.default_rng(size), max(4, size)
    offsets, mask = random.integers(0, 500, 16) * 8, random.random(16) < 0.6
    offsets[~mask] = -(10**6)
    text, where = "", listed(offsets)
    if header:
        text, where = alloc("h", 128) + f"h.u64x16(0) = (bcast16(u64(src)) + {where})\n", "h"
    shape, pattern = (
        (f"load.{slot}x16", "16909060") if fill == "pattern" else (f"load.{slot}x16{fill}", "(nil)")
    )
    text += send(shape, "src", where, "c", listed(mask), "a64 lsc slot_mask=0x7fff", pattern=pattern)
    expected = {"": np.zeros(128, np.uint8), ".nofill": SRC[:128], "pattern": np.resize([4, 3, 2, 1], 128)}[
        fill
    ]
    expected = expected[: 16 * stride].copy()
    for lane in np.flatnonzero(mask[:15]):
        expected[lane * stride :][:size] = SRC[offsets[lane] :][:size]
    assert np.array_equal(loaded(text, 16 * stride), expected)


def test_a_constant_false_mask_fills_in_spite_of_nofill():
    text = send("load.owordx4.nofill", "src", "64", "c", "false")
    assert not loaded(text, 64).any()
    assert np.array_equal(loaded(text, 64, codegen_faults=False), SRC[:64])


def test_a_block_without_lsc_has_a_mask_bit_for_each_dword_and_they_repeat():
    mask = np.random.default_rng(1).random(16) < 0.5
    got = loaded(send("load.owordx8", "src", "256", "c", listed(mask), "a64"), 128)
    assert np.array_equal(got, SRC[256:384] * np.tile(np.repeat(mask, 4), 2))


def test_a_store_of_several_dwords_for_each_slot_takes_them_component_major():
    got = stored(send("store.dwordx4x8", "dst", listed(np.arange(8) * 32), "c"), 256)
    assert np.array_equal(got.view("u4").reshape(8, 8)[:, :4], SRC[:128].view("u4").reshape(4, 8).T)


@pytest.mark.parametrize(
    ("op", "kind"), [("atomic_fadd.u32", "f32"), ("atomic_add.u32", "s32"), ("atomic_fadd.u64", "f64")]
)
def test_atomics_add_up_over_threads_and_groups(op, kind):
    text = f"c.{kind}x8(0) = {kind}x8((bcast8((t + tg_idx0)) + {listed(np.arange(8))}))\n"
    text += send(f"{op}x8", "dst", listed(np.arange(8) * dtype(kind).itemsize), "c")
    got = stored(text, 64, threads=2, groups=3).view(dtype(kind))[:8]
    assert np.array_equal(got, 6 * np.arange(8) + 9)


@pytest.mark.parametrize(
    ("header", "facts"), [("h.u32(0) = u32(WHERE)", "slm lsc"), ("h.u32(2) = u32((WHERE / 16))", "slm")]
)
def test_threads_meet_through_slm(header, facts):
    text = alloc("slm", 256, "slm") + alloc("h", 64) + send("load.owordx4", "src", "(t * 64)", "c")
    text += header.replace("WHERE", "(t * 64)") + "\n" + send("store.owordx4", "slm", "h", "c", facts=facts)
    text += "barrier()\n" + header.replace("WHERE", "((3 - t) * 64)") + "\n"
    text += send("load.owordx4", "slm", "h", "c", facts=facts) + send("store.owordx4", "dst", "(t * 64)", "c")
    assert np.array_equal(stored(text, 256, threads=4).reshape(4, 64), SRC[:256].reshape(4, 64)[::-1])


def window(kind, x, y, rows, columns):
    """Of SRC as a surface of 20 rows, 96 bytes wide and 128 apart, with zeros around it."""
    surface = np.pad(SRC[: 20 * 128].reshape(20, 128)[:, :96].copy().view(dtype(kind)), 128)
    return surface[128 + y :, 128 + x :][:rows, :columns]


@pytest.mark.parametrize(("x_bytes", "y"), [(0, 0), (8, 3), (-12, -2), (72, 15), (96, 0), (0, -40)])
@pytest.mark.parametrize(
    ("kind", "count", "height", "width", "order"),
    [
        *[("u32", 1, 8, 16, ""), ("u16", 2, 7, 12, ""), ("u8", 4, 3, 16, ""), ("u32", 1, 6, 8, ".t")],
        *[("u16", 2, 8, 16, ".v"), ("u8", 2, 8, 32, ".v"), ("u16", 1, 4, 6, ".v"), ("u8", 2, 4, 8, ".v")],
    ],
)
def test_2d_load(kind, count, height, width, order, x_bytes, y):
    size = dtype(kind).itemsize
    facts, x = f"a64 lsc surface={96 // size},20,{128 // size}", x_bytes // size
    shape = f"load_2d.{kind}.{count}x{height}x{width}{order}"
    got = loaded(send(shape, "src", "0", "c", facts=facts, xy=f"{x}, {y}"), 1024).view(dtype(kind))
    for block in np.split(window(kind, x, y, height, count * width), count, axis=1):
        rows = (block.T if order == ".t" else block)[:, :, None]
        if order == ".v":
            rows = block.reshape(-1, 4 // size, width).transpose(0, 2, 1)
        padded = (len(rows), 1 << (rows.shape[1] - 1).bit_length(), rows.shape[2])
        assert np.array_equal(got[: np.prod(padded)].reshape(padded)[:, : rows.shape[1]], rows)
        got = got[-(-np.prod(padded) * size // 64) * 64 // size :]


@pytest.mark.parametrize(("x", "y"), [(2, 1), (-4, -3), (20, 16)])
def test_2d_store_drops_what_lies_outside_the_surface(x, y):
    text = send("store_2d.u32.1x8x12", "dst", "0", "c", facts="a64 lsc surface=24,20,32", xy=f"{x}, {y}")
    expected = np.zeros((32, 32), np.uint32)
    for (row, column), value in np.ndenumerate(SRC[:512].view("u4").reshape(8, 16)[:, :12]):
        if 0 <= y + row < 20 and 0 <= x + column < 24:
            expected[y + row, x + column] = value
    assert np.array_equal(stored(text).view("u4"), expected.ravel())
