import random
from itertools import product

import pytest

from gpujit.ir.evaluate import evaluate
from gpujit.ir.expr import Var
from gpujit.ir.layout import UNKNOWN, Block, Layout, UntileableLayout
from gpujit.ir.types import F32


def random_layout(seed):
    rng = random.Random(seed)
    return Layout.dense(
        F32, [(rng.choice("abc"), rng.choice((1, 2, 3, 4))) for _ in range(rng.randint(1, 5))]
    )


def coordinates(tile):
    return [dict(zip(tile, point, strict=True)) for point in product(*map(range, tile.values()))]


@pytest.mark.parametrize("seed", range(25))
def test_offsets_of_a_dense_layout_are_a_permutation_however_they_are_computed(seed):
    layout = random_layout(seed)
    variables = {dim: Var(dim) for dim in layout.tile}
    symbolic = layout.offset_at(variables)
    points = coordinates(layout.tile)

    offsets = [layout.index(point) for point in points]

    assert sorted(offsets) == list(range(layout.elems()))
    assert [layout.normalize().index(point) for point in points] == offsets
    assert [evaluate(symbolic, {variables[d]: v for d, v in point.items()}) for point in points] == offsets


@pytest.mark.parametrize("seed", range(25))
def test_tiles_cover_a_layout_once_and_in_order(seed):
    layout = random_layout(seed).normalize()
    tile = layout.max_subtile(6)

    parts = [layout.sub(tile, start) for start in layout.tile_starts(tile)]

    assert [part.index(point) for part in parts for point in part.tile_starts({})] == [*range(layout.elems())]


@pytest.mark.parametrize(
    ("before", "after"),
    [("2a1b4a16b:f32", "8a16b:f32"), ("1a1b:s8", "(scalar:s8)"), ("2b8a4b:f16", "2b8a4b:f16")],
)
def test_normalize(before, after):
    assert str(Layout.parse(before).normalize()) == after


def test_unknown_strides_sort_last_and_never_merge():
    blocks = Block("a", 2, UNKNOWN), Block("b", 4, 1), Block("a", 3, 4 * UNKNOWN)

    layout = Layout(F32, blocks).normalize()

    assert str(layout) == "3a?2a?4b:f32"
    assert layout.max_subtile(24) == {"b": 4}


def test_a_sub_layout_keeps_strides_and_moves_its_offset():
    part = Layout.parse("2b8a16b:f32").sub({"a": 2, "b": 8}, {"a": 4, "b": 24})

    assert str(part) == "2a*8b:f32 offset: 200"


def test_a_tile_that_cuts_across_a_block_is_refused():
    with pytest.raises(UntileableLayout, match="b6"):
        Layout.parse("3b8a4b:f32").sub({"b": 6})


def test_size_includes_gaps_and_packs_nibbles():
    assert Layout.parse("4a8b:s8").make_strided(4).size_bytes() == 128
    assert Layout.parse("4a8b:u4").size_bytes() == 16
    assert Layout.parse("3a:f32").size_bytes(32) == 32


@pytest.mark.parametrize(
    ("inner", "expected"), [("2a16b:f32", True), ("8b:f32", True), ("3a16b:f32", False), ("2a16b:s32", False)]
)
def test_is_inner_part_of(inner, expected):
    assert Layout.parse(inner).is_inner_part_of(Layout.parse("2b8a16b:f32")) is expected
