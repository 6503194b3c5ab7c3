from gpujit.passes.lift_2d_headers import lift_send_2d_header_store
from gpujit.passes.lift_alloc import lift_alloc
from tests.support.pass_text import assert_rewrites, assert_unchanged

LOOP = """
    compute_loop {
      for (k = 0; k < 4; k += 1) {
        alloc h[64]@{n=1}
        load.owordx4(src, h, a, (nil))@{a64}
        alloc scratch[32]
        zero_out(scratch, 32)
      }
    }
"""


def test_allocs_leave_the_compute_loop():
    after = """
        alloc h[64]
        alloc scratch[32]
        compute_loop {
          for (k = 0; k < 4; k += 1) {
            load.owordx4(src, h, a, (nil))@{a64}
            zero_out(scratch, 32)
          }
        }
    """
    assert_rewrites(lift_alloc, LOOP, after)


def test_reused_headers_stay_inside():
    after = "alloc scratch[32]" + LOOP.replace("alloc scratch[32]", "")
    assert_rewrites(lift_alloc, LOOP, after, reuse_headers=True)


def test_allocs_elsewhere_stay():
    assert_unchanged(lift_alloc, LOOP.replace("compute_loop", "c_store"))


HEADER = """
    alloc h[64]
    for (k = 0; k < 4; k += 1) {
      h.u64(0) = u64(src)
      h.s32(2) = 127
      h.s32(5) = (k * 16)
      h.s32(6) = 8
      h.s32(7) = 1807
      load_2d.f16.1x8x16(src, h, a, (nil))@{a64 lsc}
    }
"""


def test_fixed_fields_of_a_2d_header_are_written_once():
    after = """
        alloc h[64]
        h.s32(2) = 127
        h.s32(6) = 8
        h.s32(7) = 1807
        for (k = 0; k < 4; k += 1) {
          h.u64(0) = u64(src)
          h.s32(5) = (k * 16)
          load_2d.f16.1x8x16(src, h, a, (nil))@{a64 lsc}
        }
    """
    assert_rewrites(lift_send_2d_header_store, HEADER, after)


def test_other_headers_are_left_alone():
    assert_unchanged(lift_send_2d_header_store, HEADER.replace("load_2d.f16.1x8x16", "load.owordx4"))
