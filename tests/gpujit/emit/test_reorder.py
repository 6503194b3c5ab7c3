import random

import pytest

from gpujit.emit.reduce import reduce_stmt, reduce_to_stmt
from gpujit.emit.reorder import make_reorder, reorder_stmt
from gpujit.emit.slm_reduce import reduce_in_slm
from gpujit.errors import BadConfig
from gpujit.hw import GPUS
from gpujit.ir.context import Context
from gpujit.ir.evaluate import evaluate
from gpujit.ir.expr import buffer, offset_of
from gpujit.ir.funcs import REGS, WHERE, Send
from gpujit.ir.layout import Layout
from gpujit.ir.stmt import Call
from gpujit.ir.traverse import find
from gpujit.ir.types import F16, F32
from gpujit.tensor.grid import Grid, Region

SRC, DST = buffer("src"), buffer("dst")
SIMPLEST = {
    "fuses shared blocks": ("16a16b16c:f32", "16c16a16b:f16", "256a16b:f32, 16b256a:f16"),
    "a copy is one block": ("2b8f16c:s32", "2b8f16c:s8", "256a:s32, 256a:s8"),
    "a transpose stays": ("8d4f:f32", "4f8d:f32", "8a4b:f32, 4b8a:f32"),
    "a scalar": ("(scalar:f32)", "(scalar:f16)", "1a:f32, 1a:f16"),
}


@pytest.mark.parametrize(("src", "dst", "expected"), SIMPLEST.values(), ids=list(SIMPLEST))
def test_simplest_form(src, dst, expected):
    stmt = reorder_stmt(Layout.parse(src), Layout.parse(dst), SRC, DST)
    assert (f"{stmt.func.src}, {stmt.func.dst}", stmt.args) == (expected, (DST, SRC))


def moves(src, dst):
    return {src.index(at): dst.index(at) for at in src.tile_starts({})}


@pytest.mark.parametrize("seed", range(100))
def test_every_element_still_goes_to_the_same_place(seed):
    rng = random.Random(seed)
    blocks = [(rng.choice("abcd"), rng.choice([2, 2, 4])) for _ in range(rng.randint(1, 5))]
    cut = rng.randrange(len(blocks))
    moved = blocks[cut:] + blocks[:cut] if seed % 2 else rng.sample(blocks, len(blocks))
    src = Layout.dense(F32, blocks).normalize()
    dst = Layout.dense(F16, moved).normalize().make_strided(rng.choice([1, 2]))
    reorder = make_reorder(src, dst)
    assert moves(reorder.src, reorder.dst) == moves(src, dst)


def test_sizes_must_agree():
    with pytest.raises(BadConfig, match="cannot reorder 8a:f32 into 4a:f32"):
        make_reorder(Layout.parse("8a:f32"), Layout.parse("4a:f32"))


def test_reductions_name_dst_like_src():
    src = Layout.parse("4a2b16c:f16")
    assert str(reduce_stmt(src, Layout.parse("16c:f32"), SRC, DST).func.dst) == "16c:f32"
    assert str(reduce_to_stmt(src, Layout.parse("2a32b:f32"), SRC, DST, "bc").func.dst) == "2b*16c:f32"


@pytest.mark.parametrize(("threads", "sharers"), [(4, 4), (3, 2)])
def test_slm_reduction_reads_each_partial_sum_once(threads, sharers):
    grid, layout = Grid.named("thr_idx", (1, 1, threads)), Layout.parse("8a16b:f32")
    reduction = reduce_in_slm(Context(GPUS["xehpc"], 16, 128), grid, SRC, layout, 2, Region(layout.tile))

    def touched(stmt, thread):
        values = dict(zip(grid.indices, (0, 0, thread), strict=True))
        sends = [call for call in find(stmt, Call) if isinstance(call.func, Send)]
        assert all(call.func.slm and call.func.is_block for call in sends)
        sends.sort(key=lambda call: offset_of(call.args[REGS]))
        return [evaluate(c.args[WHERE], values) + i for c in sends for i in range(c.func.access_size)]

    readers = [t for t in range(threads) if evaluate(reduction.cond, {grid.indices[2]: t})]
    written = sorted(byte for thread in range(threads) for byte in touched(reduction.store, thread))
    assert readers == list(range(sharers))
    assert written == list(range(reduction.allocs[0].size))
    assert sorted(byte for thread in readers for byte in touched(reduction.load, thread)) == written
    assert str(reduction.reg_layout) == f"{8 // sharers}a16b:f32"
