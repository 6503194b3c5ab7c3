import pytest

from gpujit.ir.evaluate import evaluate
from gpujit.ir.expr import FALSE, TRUE, Int, Var
from gpujit.ir.layout import Layout, UntileableLayout
from gpujit.ir.types import F32
from gpujit.tensor.masks import element_masks, lane_mask, regroup
from gpujit.tensor.tags import tag_layout
from gpujit.tensor.view import PLACEHOLDER, View

C, OUT, TAP, FIRST = Var("c"), Var("out"), Var("tap"), Var("first")


SLIDING = OUT * 2 + TAP - 1


def window_view(position=SLIDING):
    """32 channels in blocks of 16, and a window of 3 that slides over 9 pixels."""
    inside = (PLACEHOLDER >= 0) & (PLACEHOLDER < 9)
    return View.create({C: 32, OUT: 5, TAP: 3}, [C, (position, inside)], Layout.parse("2a9b16a:f32"))


def test_strides_along_the_view_may_overlap_or_be_unknown():
    tile = {"a": 16, "b": 2, "c": 3}

    assert window_view().sub(tile).pseudo_vlayout().blocks == (("a", 16, 1), ("c", 3, 16), ("b", 2, 32))
    assert str(window_view((OUT + TAP) // 2).sub(tile).pseudo_vlayout()) == "3c?2b?16a:f32"


def test_a_view_cannot_end_across_a_block():
    with pytest.raises(UntileableLayout):
        window_view().sub({"a": 24}).pseudo_vlayout()


def test_offsets_count_from_the_start_of_a_part():
    part = window_view().sub({"a": 16, "b": 2, "c": 3}, {"a": 16, "b": FIRST})

    offset = part.byte_offset_at({"a": 3, "b": 1, "c": 2})

    assert evaluate(offset, {FIRST: 2}) == 4 * (9 * 16 + 7 * 16 + 3)


@pytest.mark.parametrize("first", range(4))
def test_element_masks_are_true_just_inside_the_tensor(first):
    part = window_view().sub({"a": 2, "b": 2, "c": 3}, {"b": FIRST})

    masks = element_masks(part, None)

    points = part.dense_vlayout().tile_starts({})
    expected = [0 <= 2 * (first + point["b"]) + point["c"] - 1 < 9 for point in points]
    assert [evaluate(mask, {FIRST: first}) for mask in masks] == expected


@pytest.mark.parametrize(
    ("size", "tag", "padded", "mask"),
    [(20, "ab", 32, "(_ph < 20)"), (20, "aB16b", 64, "((_ph / 16) < 2)"), (20, "aB16b", 32, "None")],
)
def test_bound_masks_test_whole_blocks_and_only_where_needed(size, tag, padded, mask):
    view = View.create({OUT: 1, C: size}, [OUT, C], tag_layout(F32, (1, size), tag))

    assert str(view.with_bound_masks({"c": padded}).tdims[1].mask) == mask


def test_an_exact_mask_excludes_the_padding_of_the_layout():
    view = View.create({OUT: 1, C: 20}, [OUT, C], tag_layout(F32, (1, 20), "aB16b"))

    assert (view.is_masked("a"), view.is_masked("b")) == (False, True)
    assert view.exact_mask({"a": Int(0), "b": Int(19)}) is TRUE
    assert view.exact_mask({"a": Int(0), "b": Int(20)}) is FALSE


def test_masks_combine_only_where_they_agree():
    low, high = FIRST < 1, FIRST < 2

    assert regroup([low, low, high, high], 2, 4) == [low, high]
    assert regroup([low, high, high, high], 2, 4) is None
    assert evaluate(lane_mask([low, high, low, high], 2), {FIRST: 1}) == (False, True)
    assert lane_mask([low, low, high, high], 2) is None
