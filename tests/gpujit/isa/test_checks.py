"""The rules for single instructions, and how a breach is told."""

import pytest

from gpujit.hw import Arch
from gpujit.isa.checks import Rule, find_violation
from tests.support.assembly import assembled

# An instruction that keeps the rule, and the change that breaches it.
CASES = [
    (Rule.REGISTER_COUNT, "mov (32|M0) r126.0<1>:f 0x0:f", "r126", "r127"),
    (Rule.REGISTER_COUNT, "send.ugm (1|M0) r126 r5 null:0 0x0 0x220d780 {$1}", "r126", "r127"),
    (Rule.REGISTER_COUNT, "dpas.8x8 (16|M0) r8.0:f null:f r120.0:hf r30.0:hf {$1}", "r120", "r121"),
    (Rule.TOKEN_COUNT, "send.ugm (1|M0) r8 r5 null:0 0x0 0x220d780 {$14}", "$14", "$16"),
    (Rule.REGION, "mad (16|M0) r11.0<1>:f r11.0<8;1>:f r6.3<0;0>:f r8.0<1>:f", "r8.0<1>", "r8.0<2>"),
    (Rule.REGION, "add (4|M0) r9.4<1>:f r8.4<4;4,1>:f 0x0:f", "r8.4", "r8.8"),
    (Rule.REGION, "mov (32|M0) r8.0<1>:d 0x0:w", "r8.0", "r8.1"),
    (Rule.REGION, "mov (8|M0) r8.0<1>:d 0x0:w", "<1>", "<0>"),
    (Rule.REGION, "mov (8|M0) r8.0<1>:d r9.12<4;4,1>:d", "<4;4,1>", "<8;8,1>"),
    (Rule.REGION, "mov (4|M0) r8.0<1>:d r9.0<4;4,1>:d", "<4;4,1>", "<8;8,1>"),
    (Rule.MESSAGE_LENGTH, "send.ugm (1|M0) r8 r5 null:0 0x0 0x220d780 {$1}", "0x220d", "0x210d"),
    (Rule.MESSAGE_LENGTH, "send.ugm (32|M0) null r8 r20:2 0x0 0x8000584 {$1}", "r20:2", "r20:1"),
    (Rule.MESSAGE_LENGTH, "send.ugm (32|M0) null r8 r20:2 0x0 0x8000584 {$1}", "0x8000", "0x4000"),
]


@pytest.mark.parametrize(("rule", "text", "old", "new"), CASES)
def test_a_rule(rule, text, old, new):
    assert find_violation(assembled(text)) is None
    assert find_violation(assembled(text.replace(old, new))).rule is rule


def test_xelp_may_move_floats_between_lanes():
    text = "add (4|M0) r9.0<1>:f r8.0<8;4,2>:f 0x0:f"
    assert find_violation(assembled(text, Arch.XELP)) is None
    assert find_violation(assembled(text, Arch.XEHPG)).rule is Rule.REGION


def test_a_large_kernel_has_more_registers_and_tokens():
    assert (
        find_violation(assembled("send.ugm (1|M0) r200 r5 null:0 0x0 0x220d780 {$31}", registers=256)) is None
    )


def test_a_missing_wait_names_both_instructions_and_the_register():
    load = "(W) send.ugm (1|M0) r10 r5 null:0 0x0 0x220d780 {$1}"
    violation = find_violation(assembled(f"{load}\nmov (1|M0) r8.0<1>:d r11.0<0;1,0>:d"))
    assert violation.index == 1
    assert violation.cause == f"it reads r11 while instruction 1, `{load}`, may still be writing it"
