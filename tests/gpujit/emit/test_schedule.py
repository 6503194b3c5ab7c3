from itertools import product

import pytest

from gpujit.emit.gemm import GemmSchedule
from gpujit.emit.schedule import Level, Schedule
from gpujit.errors import BadConfig
from gpujit.ir.evaluate import evaluate
from gpujit.ir.expr import Var, buffer
from gpujit.ir.layout import Layout
from gpujit.ir.stmt import EMPTY, For, Let, store
from gpujit.ir.traverse import find
from gpujit.ir.types import F32
from gpujit.tensor.grid import Grid
from gpujit.tensor.view import View

M, N, K, TAP = Var("m"), Var("n"), Var("k"), Var("tap")


def plain(sizes):
    return View.create(sizes, sizes, Layout.row_major(F32, list(sizes.values())))


def grids(groups=(1, 1, 1), threads=(1, 1, 1)):
    return Grid.named("tg_idx", groups), Grid.named("thr_idx", threads)


def test_threads_of_a_split_and_fused_schedule_cover_each_tile_once():
    view = plain({M: 22, N: 12})
    kernel_grid, tg_grid = grids((9, 1, 1), (1, 2, 1))
    schedule = Schedule([view], kernel_grid, tg_grid)
    m_groups, m_rest = schedule.split(M, 8)
    m_threads, m_vector = schedule.split(m_rest, 4)
    n_groups, n_vector = schedule.split(N, 4)
    schedule.bind(schedule.fuse([m_groups, n_groups]), kernel_grid.indices[0])
    schedule.bind(m_threads, tg_grid.indices[1])
    schedule.tensorize(m_vector)
    schedule.tensorize(n_vector)

    region = schedule.thread_region(view, relative=False)

    starts = []
    for group, thread in product(range(9), range(2)):
        values = {kernel_grid.indices[0]: group, tg_grid.indices[1]: thread}
        for let in find(schedule.bindings(EMPTY), Let):
            values[let.var] = evaluate(let.value, values)
        starts.append((evaluate(region.start["a"], values), evaluate(region.start["b"], values)))
    assert region.tile == {"a": 4, "b": 4}
    assert schedule.group_region(view).tile == {"a": 8, "b": 4}
    assert sorted(starts) == list(product(range(0, 24, 4), range(0, 12, 4)))
    assert str(schedule.expand(M, (Level.KERNEL_GRID,))) == "((m_outer * 8) + 0)"


def test_only_a_whole_dimension_is_rounded_up():
    schedule = Schedule([plain({M: 22})], *grids())
    _, inner = schedule.split(M, 8)

    with pytest.raises(BadConfig, match="8 iterations of m_inner"):
        schedule.split(inner, 3)


def test_the_loop_nest_has_the_serial_loops_that_matter_in_the_order_asked_for():
    schedule = Schedule([plain({M: 4, N: 1, K: 6, TAP: 3})], *grids())
    schedule.tensorize(M)
    schedule.reorder([TAP, K])
    schedule.unroll(K, 2)
    schedule.set_dynamic_bounds(TAP, N + 1, 2)

    loops = find(schedule.loop_nest(store(buffer("out"), 0, K)), For)

    assert [(loop.var, str(loop.init), str(loop.step), loop.unroll) for loop in loops] == [
        (TAP, "(0 + 1)", "2", 1),
        (K, "0", "1", 2),
    ]


def gemm(threads=(1, 1, 1)):
    views = {"a": plain({M: 8, K: 16, TAP: 2}), "b": plain({K: 16, TAP: 2, N: 8}), "c": plain({M: 8, N: 8})}
    return GemmSchedule(views, {"m": [M], "n": [N], "k": [K, TAP]}, *grids((2, 1, 1), threads))


@pytest.mark.parametrize("across_threads", [False, True])
def test_k_slicing_is_told_by_its_grid(across_threads):
    schedule = gemm((2, 1, 1))
    outer, inner = schedule.split(K, 8)
    schedule.tensorize(inner)
    schedule.bind(outer, (schedule.tg_grid if across_threads else schedule.kernel_grid).indices[0])

    assert schedule.slices_k_across_threads is across_threads
    assert schedule.slices_k_across_groups is not across_threads


def test_layouts_map_to_gemm_dimensions_and_back():
    schedule, layout = gemm(), Layout.parse("8a2c16b:f16")

    assert str(schedule.to_bmnk("a", "mk", layout)) == "8a32b:f16"
    assert str(schedule.from_bmnk("a", "mk", Layout.parse("4b8a8b:f16"), {"a": layout})) == "2c2b8a8b:f16"
    with pytest.raises(BadConfig):
        schedule.to_bmnk("a", "mn", layout)
