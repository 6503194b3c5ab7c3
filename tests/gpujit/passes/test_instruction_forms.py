"""Passes that respell an expression or a call for the hardware, and the check that follows them."""

import pytest

from gpujit.errors import PassError
from gpujit.passes.bank_conflict import inject_bank_conflict_attribute
from gpujit.passes.buffer_access import verify_buffer_access
from gpujit.passes.dp4a import inject_dp4a
from gpujit.passes.if_conditions import fixup_if_conditions
from gpujit.passes.peephole import optimize_peephole
from gpujit.passes.split_shuffle import split_shuffle
from tests.support.pass_text import DPAS, MAD, assert_rewrites, assert_unchanged, run_pass

SHUFFLES = {
    "common-term": ("((x + 1), (x + 2))", "(bcast2(x) + (1, 2))"),
    "other-terms": ("(((x + y) + 1), (x + z))", "((bcast2(x) + (y, z)) + (1, 0))"),
    "nothing-common": ("((x + 4), (y + 4))", "((bcast2(0) + (x, y)) + bcast2(4))"),
    "repeated-term": ("(((x + x) + 1), (x + x))", "(bcast2((2 * x)) + (1, 0))"),
    "no-sums": ("(x, (y * 2))", "(x, (y * 2))"),
    "broadcasts-gather": ("((bcast2(x) + (1, 2)) + bcast2(y))", "(bcast2((x + y)) + (1, 2))"),
}


@pytest.mark.parametrize(("before", "after"), SHUFFLES.values(), ids=list(SHUFFLES))
def test_split_shuffle(before, after):
    assert_rewrites(split_shuffle, f"h.s32x2(0) = {before}", f"h.s32x2(0) = {after}")


def test_shifted_constants_reuse_the_first_vector():
    before = """
        h.s32x2(0) = ((x + 1), (x + 2))
        h.s32x2(1) = ((y + 9), (y + 10))
        h.s32x2(2) = ((x + 1), (x + 2))
    """
    after = """
        h.s32x2(0) = (bcast2(x) + (1, 2))
        h.s32x2(1) = (bcast2((y + 8)) + (1, 2))
        h.s32x2(2) = (bcast2((x + 0)) + (1, 2))
    """
    assert_rewrites(split_shuffle, before, after)


def test_only_comparisons_in_conditions_are_broadcast():
    text = "if ({}) {{\nload.owordx4(src, h, a, (x < 2))@{{a64}}\n}}"
    before, after = (
        "((x < 2) && ((y + 1) == x))",
        "((bcast8(x) < bcast8(2)) && (bcast8((y + 1)) == bcast8(x)))",
    )
    assert_rewrites(fixup_if_conditions, text.format(before), text.format(after), simd=8)


PEEPHOLES = {
    "add3": ("s32", "((x + y) + 100)", "add3(x, y, 100)"),
    "add3-nested-right": ("s32", "(x + (y + z))", "add3(x, y, z)"),
    "add3-wide-immediate": ("s32", "((x + y) + 32768)", None),
    "add3-immediate-in-the-middle": ("s32", "((x + 1) + y)", None),
    "add3-64-bits": ("s64", "((x + y) + s64(z))", None),
    "mad": ("s32", "((y * 32767) + x)", "mad(x, y, 32767)"),
    "mad-subtracts": ("s32", "(x - (y * 3))", "mad(x, -y, 3)"),
    "mad-subtracted-from": ("s32", "((y * 3) - x)", "mad(-x, y, 3)"),
    "mad-wide-factor": ("s32", "(x + (y * z))", None),
    "first-pattern-only": ("s32", "((x + 1) + (y * 3))", None),
    "float-mad": (
        "f32x8",
        "(r.f32x8(0) + (r.f32x8(1) * r.f32x8(2)))",
        "mad(r.f32x8(0), r.f32x8(1), r.f32x8(2))",
    ),
    "float-immediate": ("f32x8", "(r.f32x8(0) + (r.f32x8(1) * bcast8(2@{f32 2})))", None),
}


@pytest.mark.parametrize(("type_", "before", "after"), PEEPHOLES.values(), ids=list(PEEPHOLES))
def test_peephole(type_, before, after):
    assert_rewrites(optimize_peephole, f"h.{type_}(0) = {before}", f"h.{type_}(0) = {after or before}")


DP4A = "@{dst=s32 src1=s32 src2=u32}"


def test_dpas_becomes_a_dp4a_for_each_step_and_row():
    after = f"""
        dp4a.x8(c[64], c[64], b[0], a[0]){DP4A}
        dp4a.x8(c[96], c[96], b[0], a[8]){DP4A}
        dp4a.x8(c[64], c[64], b[32], a[4]){DP4A}
        dp4a.x8(c[96], c[96], b[32], a[12]){DP4A}
    """
    assert_rewrites(inject_dp4a, f"dpas2x2.x8(c[64], c[64], b[0], a[0]){DPAS}", after)


def test_dp4a_clears_an_accumulator_of_zero_first():
    after = f"""
        c.s32x8(0) = bcast8(0)
        dp4a.x8(c[0], c[0], b[0], a[0]){DP4A}
        dp4a.x8(c[0], c[0], b[32], a[4]){DP4A}
    """
    assert_rewrites(inject_dp4a, f"dpas2x1.x8(c[0], 0, b[0], a[0]){DPAS}", after)


def test_dp4a_refuses_floats():
    with pytest.raises(PassError, match=r"inject_dp4a: dp4a does not take f32: dpas8x1"):
        run_pass(inject_dp4a, "dpas8x1.x8(c[0], 0, b[0], a[0])@{dst=f32 src1=f16 src2=f16}")


def test_operands_of_the_main_multiplies_are_marked():
    text = """
        alloc c[64]@{MARK}
        alloc zp_src[64]
        alloc late[64]
        alloc a[64]@{n=1 MARK}
        alloc b[64]@{n=2 MARK}
        madx8(c[0], c[0], late[0], zp_src[0])TYPES
        madx8(c[0], c[0], a[0], b[0])TYPES
        madx8(c[0], c[0], late[0], late[0])TYPES
    """.replace("TYPES", MAD)
    assert_rewrites(
        inject_bank_conflict_attribute, text.replace("MARK", ""), text.replace("MARK", "bank_conflict")
    )


# Each ends exactly at byte 128 when AT is 64.
ACCESSES = {
    "store": "r[AT].s32x2<60> = (1, 2)",
    "load": "v.s32x2 = r[AT].s32x2<60>",
    "message": "load.owordx2(src, h, r[AT], (nil))@{a64}",
    "mad": f"madx16(r[0], 0, r[AT], r[0]){MAD}",
    "dpas": f"dpas1x2.x8(r[0], r[AT], r[0], r[0]){DPAS}",
    "reorder": "reorder[32a:f32, 32a:f16](r[AT], r)",
    "reduce": "reduce[2b8a:f32, 8a:f32](r, r[AT])",
    "eltwise": "relu(16, r[AT])@{scale=1 alpha=0 beta=0}",
}


@pytest.mark.parametrize("access", ACCESSES.values(), ids=list(ACCESSES))
def test_an_access_may_reach_the_end_of_its_buffer_and_no_further(access):
    text = f"alloc r[128]\nmul {{\n{access}\n}}"
    assert_unchanged(verify_buffer_access, text.replace("AT", "64"))
    with pytest.raises(
        PassError, match="verify_buffer_access: bytes 68 to 132 of 'r' are used, and it has 128"
    ):
        run_pass(verify_buffer_access, text.replace("AT", "68"))


def test_a_buffer_must_be_in_scope():
    with pytest.raises(PassError, match="'r' is not allocated"):
        run_pass(verify_buffer_access, "alloc r[64]@{n=1}\nr.s32(0) = 1\nr.s32(0) = 2")
