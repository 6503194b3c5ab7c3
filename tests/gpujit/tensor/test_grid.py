from itertools import product

import pytest

from gpujit.ir.evaluate import evaluate
from gpujit.ir.layout import Layout
from gpujit.tensor.grid import Grid, split, split_in


@pytest.mark.parametrize(
    ("text", "sizes", "used"),
    [
        ("8a32b:f16", (4, 2, 1), (4, 2, 1)),
        ("2b4a16b:f32", (2, 1, 8), (2, 1, 8)),
        ("6a16b:f32", (2, 3, 1), (2, 3, 1)),
        ("3a:f32", (4, 1, 1), (3, 1, 1)),
        ("7a:f32", (2, 2, 1), (1, 1, 1)),
    ],
)
def test_threads_share_every_element_once(text, sizes, used):
    layout = Layout.parse(text)

    region, corner = split(layout, Grid.named("thread", sizes))

    offsets = []
    for thread in product(*map(range, corner.sizes)):
        values = dict(zip(corner.indices, thread, strict=True))
        part = layout.sub(region.tile, {dim: evaluate(at, values) for dim, at in region.start.items()})
        offsets += [part.index(point) for point in part.tile_starts({})]
    assert corner.sizes == used
    assert sorted(offsets) == list(range(layout.elems()))


@pytest.mark.parametrize(
    ("parts", "tile"), [(1, {"a": 3, "b": 8}), (3, {"b": 8}), (6, {"b": 4}), (2, None), (5, None)]
)
def test_split_in(parts, tile):
    assert split_in(Layout.parse("3a8b:f32"), parts) == tile
