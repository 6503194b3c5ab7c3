import pytest

from gpujit.errors import PassError
from gpujit.passes.sink_lets import update_loops_for_unrolling
from gpujit.passes.strength_reduce import loop_strength_reduce
from gpujit.passes.unroll import unroll_loops
from tests.support.pass_text import assert_rewrites, assert_unchanged, run_pass

LOAD = "load.owordx4(slm, h, a, (nil))@{slm lsc}"


def nest_of(*step):
    body = "\n".join(step)
    return f"""
        compute_loop {{
          for (i = 0; i < 4; i += 1) {{
            for (j = 0; j < 3; j += 1) {{
              s2r_load {{
                {body}
              }}
            }}
          }}
        }}
    """


def test_a_linear_header_is_stepped_and_rewound():
    let = "column.s32 = (j * 8)"
    before = nest_of(let, "h.s32(0) = (((i * 100) + column) + x)", LOAD)
    after = "h.s32(0) = x" + nest_of(let + "@{n=1}", LOAD, "h.s32(0) = (h.s32(0) + ((j == 2) ? 84 : 8))")
    assert_rewrites(loop_strength_reduce, before, after)


def test_an_invariant_header_needs_no_step():
    assert_rewrites(loop_strength_reduce, nest_of("h.s32(0) = x", LOAD), "h.s32(0) = x" + nest_of(LOAD))


@pytest.mark.parametrize(
    "step",
    [
        pytest.param(["h.s32(0) = (j * j)", LOAD], id="not-linear"),
        pytest.param(["h.s32(0) = ((i / 2) + j)", LOAD], id="linear-in-the-inner-loop-only"),
        pytest.param(["h.s32x2(0) = bcast2(j)", LOAD], id="vector"),
        pytest.param(["h.s32(0) = j", LOAD, LOAD], id="two-readers"),
        pytest.param(["alloc h[64]", "h.s32(0) = j", LOAD], id="allocated-inside"),
    ],
)
def test_headers_that_keep_their_store(step):
    assert_unchanged(loop_strength_reduce, nest_of(*step))


def test_a_reduced_store_needs_a_group_for_its_step():
    with pytest.raises(PassError, match=r"loop_strength_reduce: no group .*: h.s32\(0\) = k"):
        run_pass(
            loop_strength_reduce,
            f"compute_loop {{\nfor (k = 0; k < 4; k += 1) {{\nh.s32(0) = k\n{LOAD}\n}}\n}}",
        )


def test_lets_between_loops_sink_to_the_innermost():
    text = """
        outside.s32 = (x * 2)
        compute_loop {{
          for (i = 0; i < 4; i += 1) {{
            {}
            for (j = 0; j < 3; j += 1) {{
              {}
              column.s32 = (row + j)
              h.s32(0) = column
            }}
          }}
        }}
    """
    let = "row.s32 = (i * outside)"
    assert_rewrites(update_loops_for_unrolling, text.format(let, ""), text.format("", let))


def test_a_let_cannot_sink_into_two_loops():
    inner = "for (j = 0; j < 3; j += 1) {\nh.s32(0) = row\n}\n"
    text = f"compute_loop {{\nfor (i = 0; i < 4; i += 1) {{\nrow.s32 = i\n{inner * 2}}}\n}}"
    with pytest.raises(PassError, match=r"update_loops_for_unrolling: a let encloses two .*: for \(j"):
        run_pass(update_loops_for_unrolling, text)


def test_each_unrolled_copy_has_its_own_variables():
    before = """
        for (i = 1; i < 3; i += 1) [unroll: 2] {
          alloc h[64]
          row.s32 = (i * 8)
          for (j = 0; j < i; j += 1) {
            h.s32(0) = (row + j)
          }
        }
    """
    after = """
        alloc h[64]@{n=1}
        row.s32 = (1 * 8)@{n=1}
        for (j = 0; j < 1; j += 1) {
          h.s32(0) = (row + j)
        }
        alloc h_1[64]
        row_1.s32 = (2 * 8)
        for (j = 0; j < 2; j += 1) {
          h_1.s32(0) = (row_1 + j)
        }
    """
    assert_rewrites(unroll_loops, before, after)


@pytest.mark.parametrize(("bound", "reason"), [("n", "not constant"), ("4", "this has 4 iterations")])
def test_only_whole_constant_loops_unroll(bound, reason):
    with pytest.raises(PassError, match=rf"unroll_loops: .*{reason}: for \(i"):
        run_pass(unroll_loops, f"for (i = 0; i < {bound}; i += 1) [unroll: 2] {{\nbarrier()\n}}")
