from functools import partial

import pytest

from gpujit.errors import PassError
from gpujit.passes.hoist_exprs import hoist_exprs
from gpujit.passes.hoist_masks import hoist_send_masks
from tests.support.pass_text import assert_rewrites, assert_unchanged, run_pass

exprs = partial(hoist_exprs, reserved_regs=0)
masks = partial(hoist_send_masks, label="compute_loop", share_conjuncts=True, reserved_regs=0)


def test_each_term_leaves_as_many_loops_as_it_can():
    before = """
        for (i = 0; i < 4; i += 1) {
          for (j = 0; j < 4; j += 1) {
            h.s32(0) = ((((j * 2) + (x * 3)) + (i * 5)) + 7)
          }
        }
    """
    after = """
        tmp.s32 = ((x * 3) + 7)
        for (i = 0; i < 4; i += 1) {
          tmp_1.s32 = ((i * 5) + tmp)
          for (j = 0; j < 4; j += 1) {
            h.s32(0) = ((j * 2) + tmp_1)
          }
        }
    """
    assert_rewrites(exprs, before, after)


def test_an_invariant_let_moves_whole_and_in_front_of_the_label():
    before = """
        compute_loop {
          for (i = 0; i < 4; i += 1) {
            row.s32 = (x * 3)
            h.u32(0) = u32(((i + row) + 1))
          }
        }
    """
    after = """
        row.s32 = (x * 3)
        tmp.s32 = (row + 1)
        compute_loop {
          for (i = 0; i < 4; i += 1) {
            h.u32(0) = u32((i + tmp))
          }
        }
    """
    assert_rewrites(exprs, before, after)


@pytest.mark.parametrize(
    "body",
    [
        pytest.param("h.s32(0) = (i + x)", id="lone-variable"),
        pytest.param("h.s32(0) = (i + 4)", id="lone-constant"),
        pytest.param("h.s32(0) = (r.s32(0) * 2)", id="reads-registers"),
        pytest.param("v.s32 = r.s32(0)\nh.s32(0) = (v * 2)", id="reads-registers-through-a-let"),
        pytest.param("v.s32 = (i * 3)\nh.s32(0) = (v * 2)", id="varies-through-a-let"),
        pytest.param("load.owordx4(src, h, a, (x < 3))@{a64}", id="bool"),
    ],
)
def test_what_stays_in_the_loop(body):
    assert_unchanged(exprs, f"for (i = 0; i < 4; i += 1) {{\n{body}\n}}")


def test_a_use_cannot_leave_its_alias_behind():
    with pytest.raises(PassError, match=r"hoist_exprs: .* without a let that it uses: tmp.s32 = \(v \* 2\)"):
        run_pass(exprs, "for (i = 0; i < 4; i += 1) {\nv.s32 = x\nh.s32(0) = (v * 2)\n}")


def test_hoisting_stops_when_registers_run_out():
    wide = "h.s32x16({}) = (bcast16(x) * bcast16({}))"
    loop = "for (i = 0; i < 4; i += 1) {{\n{}\n{}\n}}"
    before = "alloc h[128]\n" + loop.format(wide.format(0, 3), wide.format(1, 5))
    after = "alloc h[128]\ntmp_2.s32x16 = (bcast16(x) * bcast16(3))\n"
    assert_rewrites(exprs, before, after + loop.format("h.s32x16(0) = tmp_2", wide.format(1, 5)), regs=3)


def loads(*conditions, lets=""):
    sends = "\n".join(f"load.owordx4(src, h, a, {condition})@{{a64}}" for condition in conditions)
    return f"compute_loop {{\nfor (k = 0; k < 4; k += 1) {{\n{lets}\n{sends}\n}}\n}}"


def test_equal_masks_share_one_packed_variable():
    lets = "next.s32 = (x * 2)"
    before = loads("(next < y)", "(k < y)", "((x * 2) < y)", "(r.s32(0) < y)", "true", lets=lets)
    after = loads("bool(tmp)", "(k < y)", "bool(tmp)", "(r.s32(0) < y)", "true", lets=lets)
    assert_rewrites(masks, before, "tmp.u16 = u16(((x * 2) < y))\n" + after, share_conjuncts=False)


def test_masks_are_built_from_conjuncts_when_those_are_fewer():
    rows, columns = ["(x < 1)", "(x < 2)"], ["(y < 1)", "(y < 2)", "(y < 3)"]
    before = loads(*[f"({row} && {column})" for row in rows for column in columns])
    lets = """
        tmp_9.u16 = u16((y < 3))
        tmp_8.u16 = u16((y < 2))
        tmp_7.u16 = u16((y < 1))
        tmp_6.u16 = u16((x < 1))
        tmp_10.u16 = u16((x < 2))
        tmp_5.u16 = (tmp_10 && tmp_9)
        tmp_4.u16 = (tmp_10 && tmp_8)
        tmp_3.u16 = (tmp_10 && tmp_7)
        tmp_2.u16 = (tmp_6 && tmp_9)
        tmp_1.u16 = (tmp_6 && tmp_8)
        tmp.u16 = (tmp_6 && tmp_7)
    """
    assert_rewrites(masks, before, lets + loads("bool(tmp)", *[f"bool(tmp_{i})" for i in range(1, 6)]))


def test_masks_outside_the_group_stay():
    assert_unchanged(masks, loads("(x < 1)"), label="c_store")


def test_a_mask_must_be_a_bool():
    with pytest.raises(PassError, match=r"hoist_send_masks: the mask is a s32: load.owordx4"):
        run_pass(masks, loads("(x + 1)"))
