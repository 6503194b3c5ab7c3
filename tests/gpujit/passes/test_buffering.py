import pytest

from gpujit.errors import BadConfig, PassError
from gpujit.hw import GPUS
from gpujit.ir.parser import parse_stmt
from gpujit.ir.stmt import Call
from gpujit.ir.traverse import find
from gpujit.passes.buffering.prefetch import inject_prefetch_pipeline
from gpujit.passes.buffering.simple_slm import inject_simple_slm_buffering
from gpujit.passes.buffering.tokens import Tokens
from gpujit.passes.buffering.unrolling import inject_unrolling
from gpujit.passes.conv_options import ConvOptions
from tests.support.pass_text import DPAS, MAD, assert_rewrites, assert_unchanged, run_pass


def group(label, *stmts):
    return "\n".join([f"{label} {{", *stmts, "}"])


def loop(steps, *stmts, hint=""):
    return group(f"for (k = 0; k < {steps}; k += 1){hint}", *stmts)


def prefetch(where, mask="(nil)"):
    return group("prefetch", f"prefetch.hword(src, {where}, (nil), {mask})@{{a64}}")


def mul(accumulator="c[0]"):
    return group("mul", f"madx8(c[0], {accumulator}, a[0], a[0]){MAD}")


def lines(*stmts):
    return "\n".join(stmts)


def test_prefetches_run_ahead():
    after = lines(
        group("for (prefetch_k = 0; prefetch_k < 2; prefetch_k += 1)", prefetch("prefetch_k")),
        loop(5, group("if ((k < 3))", prefetch("(k + 2)")), mul()),
    )
    before = group("compute_loop", loop(5, prefetch("k"), mul()))
    assert_rewrites(inject_prefetch_pipeline, before, after, options=ConvOptions(prefetch_bufs=2))


def test_a_prefetch_that_never_moves_is_issued_once():
    before = group("compute_loop", loop(5, prefetch("x"), mul()))
    after = lines(prefetch("x"), loop(5, mul()))
    assert_rewrites(inject_prefetch_pipeline, before, after, options=ConvOptions(prefetch_bufs=2))


def test_the_unroll_factor_becomes_the_step_as_in_onednn():
    before = group("compute_loop", loop(4, prefetch("x"), mul(), hint=" [unroll: 4]"))
    after = lines(prefetch("x"), group("for (k = 0; k < 4; k += 4)", mul()))
    assert_rewrites(inject_prefetch_pipeline, before, after, options=ConvOptions(prefetch_bufs=2))


def g2s_load(where, registers="staged[0]", then=""):
    return group("g2s_load", f"load.owordx4(src, {where}, {registers}, (nil))@{{a64 lsc}}", then)


def g2s_store(where, registers="staged[0]", then=""):
    return group("g2s_store", f"store.owordx4(slm, {where}, {registers}, (nil))@{{slm lsc}}", then)


def s2r_load(where, then=""):
    return group("s2r_load", f"load.owordx4(slm, {where}, a[0], (nil))@{{slm lsc}}", then)


NO_G2R, NO_S2R = group("g2r_load"), group("s2r_load")
SLM_LOOP = lines(
    "alloc slm[64]@{slm}",
    group(
        "compute_loop",
        loop(5, g2s_load("k"), "barrier()", g2s_store("x"), "barrier()", NO_G2R, s2r_load("y"), mul()),
    ),
)


def slm_options(slm_bufs, gmem_bufs=1, **others):
    return ConvOptions(slm_bufs=slm_bufs, gmem_bufs=gmem_bufs, slm_buffer_size=64, **others)


def test_one_slm_buffer_needs_no_change():
    assert_unchanged(inject_simple_slm_buffering, SLM_LOOP, options=slm_options(1))


def test_two_slm_buffers_take_turns_by_counters():
    multiply = lines(s2r_load("(y + (64 * slm_idx.s32(1)))"), mul())
    advance = """
        slm_idx.s32x4(0) = (slm_idx.s32x4(0) + bcast4(1))
        slm_idx.s32x2(0) = bcast2(0), mask = (slm_idx.s32x2(0) == bcast2(2))
    """
    step = (
        g2s_load("k"),
        group("if ((slm_idx.s32(2) >= 1))", multiply),
        g2s_store("(x + (64 * slm_idx.s32(0)))"),
        advance,
        "barrier()",
        NO_G2R,
    )
    after = lines(
        "alloc slm[128]@{slm}",
        "alloc slm_idx[64]",
        "slm_idx.s32(0) = 0",
        "slm_idx.s32(1) = 1",
        "slm_idx.s32(2) = 0",
        group("compute_loop", loop(5, *step)),
        multiply,
        advance,
    )
    assert_rewrites(inject_simple_slm_buffering, SLM_LOOP, after, options=slm_options(2))


ZERO_OUT = group("c_zero_out", "zero_out(c, 32)")


def test_unrolling_peels_the_first_multiply_and_counts_the_outer_variable():
    def load(k):
        return group("g2r_load", f"load.owordx4(src, h, a[0], ({k} < n))@{{a64}}")

    count = "k_mul_buf.s32(0) = (k_mul_buf.s32(0) + 1)"
    before = lines(ZERO_OUT, group("compute_loop", loop(4, load("k"), NO_S2R, mul())))
    after = group(
        "compute_loop",
        "alloc k_preload_buf[4]",
        "alloc k_mul_buf[4]",
        "k_mul_buf.s32(0) = 0",
        "k_preload_buf.s32(0) = 0",
        lines(load("0"), NO_S2R, mul("0"), count),
        group("for (i = 0; i < 3; i += 1)", load("k_mul_buf.s32(0)"), NO_S2R, mul(), count),
    )
    assert_rewrites(inject_unrolling, before, after, options=ConvOptions())


def test_unrolling_double_buffers_slm_and_registers():
    step = "g.u64(0) = (g.u64(0) + 64)"
    parts = g2s_load("g", then=step), "barrier()", g2s_store("w"), "barrier()", NO_G2R, s2r_load("r"), mul()
    headers = "alloc g[64]\nalloc w[64]\nalloc r[64]"
    before = lines(
        "alloc slm[64]@{slm}\nalloc staged[64]", headers, ZERO_OUT, group("compute_loop", loop(2, *parts))
    )
    iterations = (
        lines(g2s_load("g", then=step), "barrier()"),
        lines(g2s_load("g", "staged[64]"), g2s_store("w", then="w.u32(0) = (w.u32(0) + 64)"), "barrier()"),
        lines(
            NO_G2R,
            s2r_load("r", "r.u32(0) = (r.u32(0) + 64)"),
            mul("0"),
            g2s_store("w", "staged[64]"),
            "barrier()",
        ),
        lines(NO_G2R, s2r_load("r"), mul(), "barrier()"),
    )
    after = lines("alloc slm[128]@{slm}\nalloc staged[128]", headers, group("compute_loop", *iterations))
    assert_rewrites(inject_unrolling, before, after, options=slm_options(2, gmem_bufs=2))


def test_a_let_for_both_prefetch_and_load_is_made_twice():
    def load(mask):
        return group("g2r_load", f"load.owordx4(src, h, a[0], {mask})@{{a64}}")

    before = group(
        "compute_loop", loop(2, "ok.bool = (k < n)", prefetch("h", "ok"), load("ok"), NO_S2R, mul())
    )
    text = str(run_pass(inject_unrolling, before, options=ConvOptions(prefetch_bufs=2)))
    assert "ok_p_1.bool = (1 < n)\n  ok_m_1.bool = (0 < n)" in text
    assert "(nil), ok_p_1)" in text and "a[0], ok_m_1)" in text


@pytest.mark.parametrize(
    ("run", "options", "reason"),
    [
        (inject_simple_slm_buffering, slm_options(2, gmem_bufs=2), "one register buffer"),
        (inject_simple_slm_buffering, slm_options(2, slm_for_one_operand=True), "both A and B"),
        (inject_unrolling, slm_options(2, slm_sync_version=4), "2 SLM buffers take v1, not v4"),
        (inject_unrolling, slm_options(2, prefetch_bufs=3), "cannot both"),
        (inject_unrolling, slm_options(2, gmem_bufs=3), "outside x1 to x3 and g1 to g2"),
        (inject_unrolling, ConvOptions(slm_bufs=1, gmem_bufs=1), "neither A nor B"),
    ],
)
def test_illegal_buffering_is_refused(run, options, reason):
    with pytest.raises(BadConfig, match=reason):
        run_pass(run, SLM_LOOP, options=options)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (loop("n", NO_G2R, NO_S2R, mul()), r"the bounds are not constant: for \(k"),
        (loop(2, "h.s32(0) = k"), r"in none of its parts: h.s32\(0\) = k"),
        (loop(2, "v.s32 = k", loop(2)), "only the innermost loop may hold a let: v.s32 = k"),
        (loop(2, "v.s32 = k", NO_G2R, NO_S2R, mul()), "no load or multiply uses it: v.s32 = k"),
        (loop(2, mul()), "each mul needs one g2r_load and one s2r_load"),
    ],
)
def test_a_malformed_compute_loop_is_named(body, message):
    with pytest.raises(PassError, match=f"inject_unrolling: .*{message}"):
        run_pass(inject_unrolling, group("compute_loop", body), options=ConvOptions())


def tokens_of(gpu, regs, *stmts):
    return [call.token for call in find(Tokens(GPUS[gpu], regs).assign(parse_stmt(lines(*stmts))), Call)]


def load_into(offset):
    return f"load.owordx2(src, h, b[{offset}], (nil))@{{a64}}"


def test_a_multiply_takes_the_token_of_its_operand():
    chain = (
        f"dpas8x1.x8(c[0], c[0], b[32], a[0]) {{Atomic}}{DPAS}",
        f"dpas8x1.x8(c[32], c[32], b[32], a[0]){DPAS}",
    )
    stmts = load_into(0), load_into(32), *chain, "signal()", "barrier_wait()", "barrier()"
    assert tokens_of("xehpg", 128, *stmts) == [0, 1, None, 1, 2, None, 2]


@pytest.mark.parametrize(("gpu", "regs", "count"), [("xehpg", 256, 16), ("xe2", 128, 16), ("xe2", 256, 32)])
def test_the_token_longest_unused_is_taken_over(gpu, regs, count):
    loads = map(load_into, [*range(count), 0, 99])
    assert tokens_of(gpu, regs, *loads) == [*range(count), 0, 1]
