"""The passes that pooling shares with convolution, each as text before and after."""

import re
from textwrap import dedent

import pytest

from gpujit.errors import PassError
from gpujit.hw import GPUS
from gpujit.ir.context import Context
from gpujit.ir.expr import Var, buffer
from gpujit.ir.parser import parse_stmt
from gpujit.ir.printer import format_stmt
from gpujit.ir.ranges import UNCONSTRAINED
from gpujit.ir.types import U64
from gpujit.passes.alloc_let import optimize_alloc_let
from gpujit.passes.cse import eliminate_common_subexprs
from gpujit.passes.external_vars import inject_external_var_let
from gpujit.passes.inject_send import inject_send
from gpujit.passes.int64 import optimize_int64_exprs
from gpujit.passes.overflow import fix_int32_overflow
from gpujit.passes.pipeline import Step, run_pipeline, timed_passes
from gpujit.passes.send_offsets import lift_buffer_offsets_in_send
from gpujit.passes.simplify_pass import simplify_pass
from gpujit.passes.wide_stores import split_wide_stores
from gpujit.pool.pipeline import POOL_PIPELINE

NO_MORE = "(nil), (nil), (nil), (nil)"


def prepare(text, regs=128):
    """`x` is below 4096, `y` and `z` are unknown, and registers have 32 bytes."""
    free = {name: Var(name) for name in "xyz"} | {name: buffer(name) for name in ("a", "b", "src")}
    free["p"] = Var("p", U64)
    context = Context(GPUS["xehpg"], 16, regs, UNCONSTRAINED.assume(free["x"] >= 0, free["x"] <= 4095))
    return parse_stmt(dedent(text), free), context


def check(run, before, after, regs=128):
    printed = format_stmt(run(*prepare(before, regs)))
    assert re.sub(r"\(mem_usage: \d+\)", "", printed) == dedent(after).strip()


def test_external_variables_are_declared_in_reverse_order_of_name():
    before = """
        alloc a[32](mem_usage: 32)@{grf}
        n.s32 = x
        a.s32(0) = (n + y)
    """
    after = """
        y.s32 = (nil)
        x.s32 = (nil)
        alloc a[32]
        n.s32 = x
        a.s32(0) = (n + y)
    """
    check(inject_external_var_let, before, after)


def test_simplify_inlines_trivial_lets_and_single_iterations():
    before = """
        n.s32 = ((x + 3) - x)
        m.s32 = (y * 1)
        for (i = 0; i < 1; i += 1) {
          a.s32(0) = ((m * n) + i)
          a.s32(1) = a.s32(1)
        }
    """
    check(simplify_pass, before, "a.s32(0) = (y * 3)")


def test_simplify_knows_a_range_only_inside_its_loop_or_branch():
    before = """
        for (i = 0; i < 4; i += 1) {
          a.s32(0) = (i % 4)
        }
        if ((x < 8)) {
          a.s32(1) = (x % 8)
        } else {
          a.s32(2) = (x % 8)
        }
        if (((x % 2) < 2)) {
          a.s32(3) = (x % 8)
        }
    """
    after = """
        for (i = 0; i < 4; i += 1) {
          a.s32(0) = i
        }
        if ((x < 8)) {
          a.s32(1) = x
        } else {
          a.s32(2) = (x % 8)
        }
        a.s32(3) = (x % 8)
    """
    check(simplify_pass, before, after)


def test_a_buffer_offset_moves_into_every_slot():
    check(
        lift_buffer_offsets_in_send,
        f"load.dwordx2(src[64], (x, y), a, {NO_MORE})@{{a64}}",
        f"load.dwordx2(src, ((x, y) + bcast2(64)), a, {NO_MORE})",
    )


def test_each_message_gets_a_header():
    before = f"""
        load.owordx2(src, ((x + 1) * 32), a, {NO_MORE})@{{a64}}
        store.owordx2(b, (x * 32), a, {NO_MORE})@{{slm}}
    """
    after = f"""
        alloc h[32]
        h.u64(0) = ((u64(src) + (x * 32)) + 32)
        load.owordx2(src, h, a, {NO_MORE})
        alloc h_1[32]
        h_1.u32(2) = u32((x * 2))
        store.owordx2(b, h_1, a, {NO_MORE})
    """
    check(inject_send, before, after)


def test_a_2d_header_holds_the_surface_and_the_block():
    after = f"""
        alloc h[32]
        h.u64(0) = u64(src)
        h.s32(2) = 127
        h.s32(3) = 9
        h.s32(4) = 255
        h.s32(5) = x
        h.s32(6) = y
        h.s32(7) = {0x01070F}
        load_2d.u16.2x8x16(src, h, a, {NO_MORE})
    """
    before = "load_2d.u16.2x8x16(src, 0, a, (nil), x, y, (nil))@{a64 lsc surface=64,10,128}"
    check(inject_send, before, after)


def test_a_store_is_cut_at_two_registers():
    after = """
        a.s32x16(0) = (b.s32x16(0) + bcast16(x))
        a.s32x16(1) = (b.s32x16(1) + bcast16(x))
    """
    check(split_wide_stores, "a.s32x32(0) = (b.s32x32(0) + bcast32(x))", after)


def test_a_store_that_cannot_be_cut_names_the_pass_and_the_value():
    with pytest.raises(PassError, match=r"split_wide_stores: only .* f32x32\(b.s32x32\(0\)\)"):
        split_wide_stores(*prepare("a.f32x32(0) = f32x32(b.s32x32(0))"))


def test_narrow_terms_are_added_first():
    check(optimize_int64_exprs, "a.u64(0) = ((p + x) + y)", "a.u64(0) = ((x + y) + p)")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a.s32(0) = (x * 524288)", "a.s32(0) = (x * 524288)"),
        ("a.s32(0) = (x * 1048576)", "a.u64(0) = (u64(x) * 1048576)"),
        ("a.s32(0) = (y * 1048576)", "a.s32(0) = (y * 1048576)"),
        (
            "a.s32x2(0) = (bcast2(x) + (0, 2147483000))",
            "a.u64x2(0) = (u64x2(bcast2(x)) + (0, 2147483000))",
        ),
        (
            "a.u64(0) = (((x * 400000) + (x * 300000)) + u64(src))",
            "a.u64(0) = ((u64(src) + (x * 400000)) + (x * 300000))",
        ),
        (
            "n.s32 = (x * 1048576)\nm.s32 = (n - n)\na.u64(0) = (p + m)",
            "n.u64 = (u64(x) * 1048576)\nm.u64 = (n - n)\na.u64(0) = (p + m)",
        ),
    ],
    ids=["fits", "widens", "unknown", "one-lane", "reorders-instead", "retypes-lets"],
)
def test_overflow(before, after):
    check(fix_int32_overflow, before, after)


def test_cse_binds_in_the_smallest_scope_and_ignores_operand_order():
    before = """
        a.s32(0) = (x * y)
        for (i = 0; i < 4; i += 1) {
          a.s32(1) = ((i + z) + (y * x))
          a.s32(2) = ((z + i) * (b.s32(0) + 1))
          a.s32(3) = (b.s32(0) + 1)
        }
    """
    after = """
        tmp.s32 = (x * y)
        a.s32(0) = tmp
        for (i = 0; i < 4; i += 1) {
          tmp_1.s32 = (i + z)
          a.s32(1) = (tmp_1 + tmp)
          a.s32(2) = (tmp_1 * (b.s32(0) + 1))
          a.s32(3) = (b.s32(0) + 1)
        }
    """
    check(eliminate_common_subexprs, before, after)


def test_cse_keeps_a_mask_only_if_that_pays():
    def stores(mask, count):
        return "\n".join(f"a.s32({i}) = 0, mask = {mask}" for i in range(count))

    mask = "((x < 1) && (y < 2))"
    check(eliminate_common_subexprs, stores(mask, 2), stores(mask, 2))
    check(eliminate_common_subexprs, stores(mask, 3), f"tmp.u16 = u16({mask})\n{stores('bool(tmp)', 3)}")


def test_cse_gives_up_the_cheapest_variable_when_registers_run_out():
    lanes = "(x, y, z, x, y, z, x, y)"
    before = f"""
        a.s32x8(0) = {lanes}
        a.s32x8(1) = {lanes}
        b.s32(0) = ((x * y) + z)
        b.s32(1) = ((x * y) + z)
    """
    after = f"""
        tmp_2.s32 = ((x * y) + z)
        a.s32x8(0) = {lanes}
        a.s32x8(1) = {lanes}
        b.s32(0) = tmp_2
        b.s32(1) = tmp_2
    """
    check(eliminate_common_subexprs, before, after, regs=1)
    assert "tmp.s32x8" in format_stmt(eliminate_common_subexprs(*prepare(before, regs=2)))


def test_lets_and_buffers_that_do_not_earn_their_registers_go():
    before = """
        alloc unread[32](mem_usage: 32)@{grf}
        once.s32 = (x + 1)
        unused.s32 = (once * once)
        twice.s32 = (once * 2)
        in_loop.s32 = (x + 3)
        unread.s32(0) = (unread.s32(0) + 1)
        a.s32(0) = (twice * twice)
        for (i = 0; i < 4; i += 1) {
          a.s32(1) = in_loop
        }
    """
    after = """
        twice.s32 = ((x + 1) * 2)
        in_loop.s32 = (x + 3)
        a.s32(0) = (twice * twice)
        for (i = 0; i < 4; i += 1) {
          a.s32(1) = in_loop
        }
    """
    check(optimize_alloc_let, before, after)


def test_a_pipeline_names_its_stages_skips_idle_steps_and_can_be_timed():
    steps = (*POOL_PIPELINE, Step("idle", simplify_pass, when=False))
    with timed_passes() as seconds:
        stages = run_pipeline(steps, *prepare("n.s32 = (y + 0)\na.s32(0) = (n - y)"))
    assert [stage.name for stage in stages] == [step.name for step in POOL_PIPELINE]
    assert set(seconds) == {stage.name for stage in stages}
    assert format_stmt(stages[-1].body).endswith("a.s32(0) = 0")


def test_a_crash_inside_a_pass_names_the_pass():
    with pytest.raises(PassError, match="simplify_pass: ZeroDivisionError"):
        Step("simplify_pass", simplify_pass)(*prepare("a.s32(0) = (1 / (y - y))"))
