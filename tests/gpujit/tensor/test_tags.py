import pytest

from gpujit.ir.layout import Layout
from gpujit.ir.types import F32, S8
from gpujit.problem import BinaryPostOp
from gpujit.tensor.operands import binary_layout
from gpujit.tensor.reshape import growing_tiles, spatials_to_3d, widen_together
from gpujit.tensor.tags import abc_tag, matches_tag, tag_layout, user_layout


@pytest.mark.parametrize(
    ("tag", "ndims", "spelled"),
    [
        ("axb", 5, "acdeb"),
        ("nhwc", 4, "acdb"),
        ("nCw16c", 3, "aBc16b"),
        ("hwigo", 5, "decab"),
        ("aBCx8c8b", 5, "aBCde8c8b"),
        ("abx", 1, "a"),
    ],
)
def test_abc_tag(tag, ndims, spelled):
    assert abc_tag(tag, ndims) == spelled


def test_a_blocked_tag_pads_its_dimensions():
    assert str(tag_layout(F32, (3, 17, 5), "ABx32a16b")) == "1a2b5c32a16b:f32"


def test_a_descriptor_forgets_where_a_dimension_of_size_1_was():
    assert str(tag_layout(F32, (2, 1, 5), "axb")) == "2a5c1b:f32"
    assert str(user_layout(F32, (1, 16, 1), "axb")) == "1c1a16b:f32"
    assert matches_tag(user_layout(F32, (1, 16, 1), "axb"), "abx", (1, 16, 1))
    assert not matches_tag(user_layout(F32, (1, 16, 2), "axb"), "abx", (1, 16, 2))


@pytest.mark.parametrize(
    ("mask", "tag", "expected"),
    [(2, "any", "20b:s8"), (3, "any", "2a2b16b:s8"), (7, "any", "2a2b5c16b:s8"), (7, "axb", "2a5c20b:s8")],
)
def test_a_binary_operand_follows_dst_unless_it_is_a_vector_or_has_a_tag(mask, tag, expected):
    shape = 2, 20, 5

    layout = binary_layout(BinaryPostOp("add", S8, mask, tag), shape, user_layout(F32, shape, "aBx16b"))

    assert layout.is_equal_normalized(Layout.parse(expected))


def test_spatial_dimensions_move_to_the_end_and_may_fuse():
    layout = tag_layout(F32, (2, 8, 3, 5), "axb")

    assert str(spatials_to_3d(layout, with_groups=False)) == "2a3d5e8b:f32"
    assert str(spatials_to_3d(layout, with_groups=False, dhw_map=(2, 2, 2))) == "2a15e8b:f32"


@pytest.mark.parametrize(
    ("dst", "expected"),
    [("2b4a4b:s8", ("4a2b:s32", "2b4a:s32")), ("4b4a2b:s8", ("4a4b:s16", "4b4a:s16")), ("8b4a:s8", None)],
)
def test_a_copy_widens_as_far_as_both_ends_allow(dst, expected):
    widened = widen_together(Layout.parse("4a8b:s8"), Layout.parse(dst))

    assert tuple(map(str, widened)) == (expected or ("4a8b:s8", dst))


def test_tiles_grow_by_one_prime_factor():
    tiles = [tile for tile, _ in growing_tiles(Layout.parse("2a6b:f32"))]

    assert tiles == [{}, {"b": 2}, {"b": 6}, {"a": 2, "b": 6}]
