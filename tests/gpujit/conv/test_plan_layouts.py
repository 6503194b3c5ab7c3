from itertools import product

import pytest

from gpujit.conv.plan.direct_view import find_direct_view
from gpujit.conv.plan.fma_layouts import starting_with
from gpujit.conv.plan.slm_layout import pad_slm_layout
from gpujit.hw import GPUS
from gpujit.ir.expr import Var, eq
from gpujit.ir.layout import Layout, UntileableLayout
from gpujit.tensor.grid import Grid
from gpujit.tensor.view import View

OW, KW, IC = Var("ow"), Var("kw"), Var("ic")


def layout(text):
    return Layout.parse(f"{text}:f16")


def threads(*sizes):
    return Grid.named("thr_idx", sizes)


def windows(outputs, taps, mask=None):
    return View.create({OW: outputs, KW: taps, IC: 8}, [(OW * 2 + KW, mask), IC], layout("40a8b"))


def test_an_inner_block_is_taken_from_the_innermost_blocks():
    assert str(starting_with(layout("2a32b8a"), layout("8a16b"))) == "2a2b8a16b:f16"


@pytest.mark.parametrize("text", ["8a8b", "2b8a24b"])
def test_an_inner_block_must_fit(text):
    with pytest.raises(UntileableLayout):
        starting_with(layout(text), layout("16b"))


@pytest.mark.parametrize("rows", [8, 16, 24, 32, 64])
def test_neighbouring_threads_write_to_different_banks(rows):
    padded = pad_slm_layout(GPUS["xehpg"], layout(f"{2 * rows}a16b"), threads(2, 1, 1))
    first, second = (padded.byte_index({"a": row}) for row in (0, rows))
    banks = [(start + byte) // 8 % 32 for start in (first, second) for byte in range(0, 64, 8)]
    assert len(set(banks)) == 16
    assert rows * 32 <= second <= rows * 32 + 64


def test_slm_is_padded_on_xehpg_only():
    assert pad_slm_layout(GPUS["xelp"], layout("32a16b"), threads(2, 1, 1)) == layout("32a16b")


def test_slm_shares_must_be_equal_and_cut_at_a_block():
    assert pad_slm_layout(GPUS["xehpg"], layout("3a3b"), threads(2, 1, 1)) is None
    assert pad_slm_layout(GPUS["xehpg"], layout("3a8b"), threads(4, 1, 1)) == layout("3a8b")


def test_overlapping_windows_are_loaded_once_and_read_in_place():
    direct = find_direct_view(windows(4, 3))
    assert direct.view.vdims == {"a": 9, "b": 8}
    registers = layout("9a8b")
    read = direct.to_original(registers)
    for ow, kw, ic in product(range(4), range(3), range(8)):
        assert read.index({"a": ow, "b": kw, "c": ic}) == registers.index({"a": 2 * ow + kw, "b": ic})


def test_windows_loaded_in_pieces_cannot_be_read_in_place():
    assert find_direct_view(windows(4, 3)).to_original(layout("3a8b3a")) is None


@pytest.mark.parametrize("view", [windows(4, 1), windows(1, 3), windows(4, 3, eq(KW % 2, 0))])
def test_no_direct_view_without_overlap_or_with_a_mask_on_the_taps(view):
    assert find_direct_view(view) is None
