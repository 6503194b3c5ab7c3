"""Each kernel is right with the wait in square brackets, and has a hazard without it."""

import re

import pytest

from gpujit.hw import Arch
from gpujit.isa.checks import Rule, find_violation
from tests.support.assembly import assembled, listed

LOAD = "(W) send.ugm (1|M0) r10 r5 null:0 0x0 0x220d780"  # r10 and r11, from the address in r5
OTHER_LOAD = "(W) send.ugm (1|M0) r20 r6 null:0 0x0 0x220d780"
STORE = "(W) send.ugm (1|M0) null r5 r10:2 0x0 0x200d784"
READ = "(W) mov (16|M0) r30.0<1>:f r11.0<8;8,1>:f"
WRITE = "(W) mov (16|M0) r11.0<1>:f 0x0:f"
ADVANCE = "(W) add (1|M0) r5.0<1>:uq r5.0<0;1,0>:uq 0x80:w"
FLOAT = "(W) mov (1|M0) r40.0<1>:f 0x0:f"
INTEGER = "(W) mov (1|M0) r41.0<1>:d 0x0:w"
DPAS = "(W) dpas.8x2 (16|M0) r10.0:f r10.0:f r50.0:hf r60.0:hf"
EXP = "(W) math.exp (8|M0) r11.0<1>:f r12.0<8;8,1>:f"
BLOCK_2D = "(W) mov (1|M0) r5.7<1>:d 0x1f0f:w; (W) {} (1|M0) r10 r5 {} {{$1,I@1}}"  # fills r10 to r41
READ_LAST = "(W) mov (1|M0) r60.0<1>:d r41.0<0;1,0>:d"

NEEDED = {
    "result of a load": f"{LOAD} {{$1}}; {READ} [{{$1.dst}}]",
    "overwritten result": f"{LOAD} {{$1}}; {WRITE} [{{$1.dst}}]",
    "address of a load": f"{LOAD} {{$1}}; {ADVANCE} [{{$1.src}}]",
    "data of a store": f"{STORE} {{$1}}; {WRITE} [{{$1.src}}]",
    "sources are not results": f"{LOAD} {{$1}}; {ADVANCE} {{$1.src}}; {READ} [{{$1.dst}}]",
    "another token": f"{LOAD} {{$1}}; {OTHER_LOAD} {{$2}}; {FLOAT} {{$2.dst}}; {READ} [{{$1.dst}}]",
    "set of tokens": f"{LOAD} {{$3}}; (W) sync.allrd (1|M0) 0x8; [(W) sync.allwr (1|M0) 0xa]; {READ}",
    "token taken again": f"{LOAD} {{$1}}; [{OTHER_LOAD} {{$1}}]; {READ}",
    "masked send may not take it": (
        f"{LOAD} {{$1}}; {OTHER_LOAD.replace('W', 'W&f0.0')} {{$1}}; {READ} [{{$1.dst}}]"
    ),
    "a unit reads in order": f"{LOAD} {{$1}}; {OTHER_LOAD} {{$2}}; {ADVANCE} [{{$2.src}}]",
    "another unit does not": f"{LOAD} {{$1}}; {OTHER_LOAD.replace('ugm', 'slm')} {{$2}}; "
    f"{FLOAT} {{$2.dst}}; {ADVANCE} [{{$1.src}}]",
    "nor an earlier send": f"{OTHER_LOAD} {{$2}}; {LOAD} {{$1}}; {FLOAT} {{$2.dst}}; {ADVANCE} [{{$1.src}}]",
    "same pipe": f"{WRITE}; {READ} [{{@1}}]",
    "too far back": f"{WRITE}; {FLOAT} {{@2}}; {READ} [{{@2}}]",
    "another pipe": f"{ADVANCE}; {FLOAT} {{F@1}}; {LOAD} {{$1[,I@1]}}",
    "distance counts in one pipe": f"{WRITE}; {INTEGER}; {FLOAT} {{F@2}}; {READ} [{{A@2}}]",
    "reader in another pipe": f"{READ}; (W) mov (1|M0) r11.3<1>:d 0x0:w [{{F@1}}]",
    "depth of a pipe": f"{WRITE}; {'; '.join([FLOAT] * 9)}; [{FLOAT}]; {READ}",
    "next round": f"L1:; {ADVANCE} [{{$1.src}}]; {STORE} {{$1,I@1}}; (W&f0.0) jmpi (1|M0) L1",
    "distance round a loop": f"L1:; {READ} [{{@1}}]; {WRITE}; (W&f0.0) jmpi (1|M0) L1",
    "wait that a branch skips": (
        f"{LOAD} {{$1}}; (W&f0.0) if (16|M0) L1 L1; {FLOAT} {{$1.dst}}; L1:; {READ} [{{$1.dst}}]"
    ),
    "chain of dpas": f"{DPAS} {{Atomic}}; {DPAS.replace('r10', 'r14')} {{$4}}; {READ} [{{$4.dst}}]",
    "32 registers of a block": BLOCK_2D.format("send.ugm", "null:0 0x0 0x3f00403")
    + f"; {READ_LAST} [{{$1.dst}}]",
}
NEEDED_ON = {
    "math with a token": (Arch.XEHPG, f"{EXP} {{$1}}; {READ} [{{$1.dst}}]"),
    "math in order": (Arch.XEHPC, f"{EXP}; {FLOAT} {{F@1}}; {READ} [{{M@1}}]"),
    "one pipe": (Arch.XELP, f"{WRITE}; {INTEGER}; {READ} [{{@2}}]"),
    "long pipe": (Arch.XEHPG, f"{ADVANCE}; {INTEGER} {{I@1}}; {ADVANCE} [{{L@1}}]"),
    "block of no stated length": (
        Arch.XE3P,
        BLOCK_2D.format("sendgx.ugm", "null 0x9003") + f"; {READ_LAST} [{{$1.dst}}]",
    ),
    **{name: (Arch.XE2, text) for name, text in NEEDED.items()},
}


def violation(text, arch=Arch.XE2, read=assembled):
    return find_violation(read(text.replace("; ", "\n"), arch))


@pytest.mark.parametrize(("arch", "text"), NEEDED_ON.values(), ids=list(NEEDED_ON))
def test_a_needed_wait(arch, text):
    assert violation(re.sub(r"[][]", "", text), arch) is None
    assert violation(re.sub(r"\[.*?\]", "", text), arch).rule is Rule.SCOREBOARD


@pytest.mark.parametrize(
    "text",
    [
        f"{READ}; {WRITE}; {WRITE}",
        "(W) mov (8|M0) r9.0<2>:d 0x0:w; (W) mov (1|M0) r8.0<1>:d r9.1<0;1,0>:d",
        f"{LOAD} {{$1}}; (W) jmpi (1|M0) L1; {READ}; L1:",
        f"{LOAD} {{$1}}; (W) mov (1|M0) null:ud r10.0<0;1,0>:ud",
    ],
    ids=["a pipe keeps its order", "other bytes", "dead code", "dropped value"],
)
def test_no_wait_is_needed(text):
    assert violation(text) is None


def test_only_a_listing_is_excused_what_spills_into_the_next_register():
    text = f"{STORE} {{$1}}; (W) mov (8|M0) r9.12<1>:d 0x0:w"
    assert violation(text).rule is Rule.SCOREBOARD
    assert violation(text, read=listed) is None
    assert violation(text.replace("r9.12", "r10.12"), read=listed).rule is Rule.SCOREBOARD
