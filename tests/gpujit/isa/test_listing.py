"""Kernels from the assembly of a log."""

import pytest

from gpujit.errors import Unimplemented
from gpujit.hw import Arch
from gpujit.isa.instruction import File
from gpujit.isa.kernel import ArgumentKind
from gpujit.isa.listing import BadListing, read_listing
from gpujit.isa.printer import format_instruction
from gpujit.isa.syntax import parse_instruction

LISTING = """\
// Prologue
(W)\tand\t(1|M0)\tr127.2<1>:ud\tr0.0<0;1,0>:ud\t0xffffffe0:ud\t\t\t
L0:
(W)\tnop\t(1|M0)\t\t\t
L1:
// IR
// oh_grid_var.s32 = (nil) -> r5.9:d
// local_id1.u16 = (nil) -> r2.0:uw
// src_scales.f32 = (nil) -> r5.1:f
// alloc dst[0] -> r4.5:uq
// alloc c[64] -> r8
// for (i = 0; i < 4; i++)
// i -> r3.0:d
L7:
(W)\tadd\t(1|M0)\tr3.0<1>:d\tr3.0<0;1,0>:d\t0x1:w\t\t\t{@1}
(W&f0.0)\tjmpi\t(1|M0)\t\tL7\t\t
// Epilogue
(W)\tsend.gtwy\t(8|M0)\tnull\tr124\tnull:0\t0x0\t0x2000010\t\t{$15,I@1,EOT}
"""


def read(text):
    return read_listing(text.split("\n"), Arch.XE2, name="gen_conv", simd=16, registers=128, slm_bytes=0)


def test_comments_and_labels_make_a_runnable_kernel():
    kernel = read(LISTING)
    assert [(a.kind, a.name, a.offset, a.size) for a in kernel.arguments] == [
        (ArgumentKind.LOCAL_SIZE, "", 12, 12),
        (ArgumentKind.POINTER, "dst", 40, 8),
        (ArgumentKind.VALUE, "src_scales", 68, 4),
    ]
    assert (kernel.entry, kernel.instructions[3].targets) == (2, (2,))
    assert kernel.statements[2:] == ("for (i = 0; i < 4; i++)", "for (i = 0; i < 4; i++)", "Epilogue")


def test_spaces_and_line_ends_do_not_matter():
    assert read(LISTING.expandtabs().replace("\n", "\r\n")).instructions == read(LISTING).instructions


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0x1:w", "", "line 15 of the assembly: malformed instruction '.W. add"),
        ("r3.0<1>:d", "r3.0<1>:int", "line 15 .* malformed"),
        ("L7:", "", "line 16 .* no label L7"),
        ("(W)\tsend.gtwy", "//", "stops before the end of the thread"),
        ("r4.5:uq", "r2.5:uq", "line 10 .* dst lies among the local ids"),
    ],
)
def test_damage_is_placed(old, new, message):
    with pytest.raises(BadListing, match=message):
        read(LISTING.replace(old, new))


def test_any_lost_character_is_read_or_refused():
    refused = 0
    for at in range(len(LISTING)):
        try:
            read(LISTING[:at] + LISTING[at + 1 :])
        except (BadListing, Unimplemented):
            refused += 1
    assert refused > 100


def test_an_instruction_that_we_lack_is_named():
    with pytest.raises(Unimplemented, match="the instruction dnscl"):
        read(LISTING.replace("\tadd\t", "\tdnscl.hftoe2m1\t"))


def test_an_indirect_source():
    instruction = parse_instruction("(W) movi (8|M0) r9.0<1>:ud r[a0.2,-8]<0;1,0>:ud null:ud", Arch.XE2)
    assert instruction.sources[0][:3] == (File.INDIRECT, 2, -8)
    assert parse_instruction(format_instruction(instruction), Arch.XE2) == instruction
