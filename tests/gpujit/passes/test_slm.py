import pytest

from gpujit.passes.barrier import optimize_barrier
from gpujit.passes.conv_options import ConvOptions
from gpujit.passes.merge_slm import merge_slm_buffers
from gpujit.passes.slm_reorder import inject_slm_reorder
from tests.support.pass_text import assert_rewrites, assert_unchanged


def test_nested_slm_buffers_stack_and_disjoint_ones_overlap():
    before = """
        alloc a[64]@{slm n=1}
        alloc b[32]@{slm n=2}
        store.owordx4(a, 0, r, (nil))@{slm}
        store.owordx2(b[16], 0, r, (nil))@{slm}
        alloc c[80]@{slm}
        load.owordx4(c, 0, r, (nil))@{slm}
    """
    after = """
        alloc slm[96]@{slm}
        store.owordx4(slm[0], 0, r, (nil))@{slm}
        store.owordx2(slm[80], 0, r, (nil))@{slm}
        load.owordx4(slm[0], 0, r, (nil))@{slm}
    """
    assert_rewrites(merge_slm_buffers, before, after)


def test_a_kernel_with_no_slm_gets_an_empty_buffer():
    assert_rewrites(merge_slm_buffers, "barrier()", "alloc slm[0]@{slm}\nbarrier()")


THREAD = """
    thr_idx0.s32 = (nil)
    thr_idx1.s32 = (nil)
    alloc src[1024]
    alloc dst[1024]
"""
SLOTS = str(tuple(range(0, 512, 32)))
GROUP_OF_EIGHT = ConvOptions(threads=(4, 2, 1))


@pytest.mark.parametrize("layouts", ["2c8a16b:f32, 2c16b8a:f32", "2c8a16b4a:s8, 2c16b32a:s8"])
def test_transposes_of_dwords_go_through_slm(layouts):
    start = "(((thr_idx1 * 4) + thr_idx0) * 1024)"
    after = f"""
        alloc slm[8192]@{{slm}}{THREAD}
        store.dwordx8x16(slm, (bcast16(({start} + 0)) + {SLOTS}), src[0], (nil))@{{slm lsc}}
        store.dwordx8x16(slm, (bcast16(({start} + 512)) + {SLOTS}), src[512], (nil))@{{slm lsc}}
        load.hwordx16(slm, ({start} + 0), dst[0], (nil))@{{slm lsc}}
        load.hwordx16(slm, ({start} + 512), dst[512], (nil))@{{slm lsc}}
    """
    before = f"alloc slm[0]@{{slm}}{THREAD}reorder[{layouts}](dst, src)"
    assert_rewrites(inject_slm_reorder, before, after, options=GROUP_OF_EIGHT)


@pytest.mark.parametrize(
    "layouts",
    [
        pytest.param("8a16b:f32, 16b8a:s32", id="converts"),
        pytest.param("8a16b:f16, 16b8a:f16", id="not-dwords"),
        pytest.param("16a8b:f32, 8b16a:f32", id="other-shape"),
        pytest.param("2c2d8a16b:f32, 2d2c16b8a:f32", id="tiles-move"),
    ],
)
def test_other_reorders_stay_in_registers(layouts):
    text = f"alloc slm[0]@{{slm}}{THREAD}reorder[{layouts}](dst, src)"
    assert_unchanged(inject_slm_reorder, text, options=GROUP_OF_EIGHT)


FILL = "store.owordx4(slm, h, r, (nil))@{slm}"


def test_only_the_first_barrier_goes():
    load = "load.owordx4(src, h, r, (nil))@{a64}"
    assert_rewrites(optimize_barrier, f"{load}\nbarrier()\nbarrier()\n{FILL}", f"{load}\nbarrier()\n{FILL}")


@pytest.mark.parametrize(
    "text", [f"{FILL}\nbarrier()", "for (i = 0; i < 2; i += 1) {\nbarrier()\n}\nbarrier()"]
)
def test_a_barrier_that_may_order_something_stays(text):
    assert_unchanged(optimize_barrier, text)
