"""Each check fires on a small faulty kernel, says where, and leaves the nearest right kernel alone."""

import random
import re

import numpy as np
import pytest

from gpujit.errors import Unimplemented
from gpujit.hw import GPUS
from gpujit.ir.layout import Layout
from gpujit.ir.parser import ParseError
from gpujit.ir.types import U8
from gpujit.kernel import Launch
from gpujit.sim import Buffer, Fault, Kind, Site, Tensor, Thread
from gpujit.sim.program import check_launch
from tests.support.simulate import PROLOGUE_LINES, alloc, send, simulation, vector

CLEARED = alloc("c", 128) + "zero_out(c, 128)\n"
SLM = alloc("slm", 128, "slm") + CLEARED
STORE = send("store.owordx4", "dst", "(t * 64)", "c")
WRITE_OWN = send("store.owordx4", "slm", "(t * 64)", "c")
READ_OWN = send("load.owordx4", "slm", "(t * 64)", "c")
READ_OTHER = send("load.owordx4", "slm", "((1 - t) * 64)", "c")
BARRIER, SIGNAL, WAIT = "barrier()\n", "signal()\n", "barrier_wait()\n"
DPASW = "dpasw8x2.x8(c, 0, a, a)@{dst=f32 src1=f16 src2=f16}\n"


def only_thread(index, text):
    return f"if ((t == {index})) {{\n{text}}}\n"


def load_2d(shape="1x2x16", where="0", surface="16,2,16", xy="0, 0", kind="u32"):
    return CLEARED + send(
        f"load_2d.{kind}.{shape}", "src", where, "c", facts=f"a64 lsc surface={surface}", xy=xy
    )


def run(text, gpu="xehpc", **launch):
    return simulation(text, np.ones(256, np.uint8), 128, threads=2, gpu=gpu, final=True, **launch).run()


FAULTY = {
    "store-past-end": (Kind.GLOBAL_BOUNDS, CLEARED + send("store.owordx4", "dst", "(t * 80)", "c")),
    "store-before-start": (Kind.GLOBAL_BOUNDS, CLEARED + send("store.owordx4", "dst", "-64", "c")),
    "slm-past-end": (Kind.SLM_BOUNDS, SLM + send("load.owordx4", "slm", "80", "c")),
    "registers-past-end": (Kind.REGISTER_BOUNDS, CLEARED + "c.s32x16(2) = bcast16(0)\n"),
    "payload-past-end": (Kind.REGISTER_BOUNDS, CLEARED + send("load.owordx8", "src", "0", "c[64]")),
    "store-to-input": (Kind.READ_ONLY, CLEARED + send("store.owordx4", "src", "0", "c")),
    "misaligned-block": (Kind.MISALIGNED, CLEARED + send("load.owordx4", "src", "2", "c")),
    "2d-base": (Kind.ILLEGAL_2D, load_2d(where="32")),
    "2d-narrow": (Kind.ILLEGAL_2D, load_2d(surface="8,2,16")),
    "2d-pitch-below-width": (Kind.ILLEGAL_2D, load_2d(surface="32,2,16")),
    "2d-pitch": (Kind.ILLEGAL_2D, load_2d(surface="16,2,17")),
    "2d-x": (Kind.ILLEGAL_2D, load_2d(surface="32,2,32", xy="1, 0", kind="u16")),
    "2d-too-wide": (Kind.ILLEGAL_2D, load_2d("2x1x16")),
    "2d-transposes-words": (Kind.ILLEGAL_2D, load_2d("1x2x8.t", surface="32,2,32", kind="u16")),
    "2d-transposes-wide-rows": (Kind.ILLEGAL_2D, load_2d("1x2x16.t")),
    "2d-row-of-three-bytes": (Kind.ILLEGAL_2D, load_2d("1x2x3", surface="64,2,64", kind="u8")),
    "2d-three-blocks": (Kind.ILLEGAL_2D, load_2d("3x1x4")),
    "load-far-outside": (Kind.GLOBAL_BOUNDS, CLEARED + send("load.owordx4", "src", "2000000000", "c[64]")),
    "unwritten-registers": (Kind.UNINITIALIZED, alloc("c", 64) + "c.s32x8(0) = bcast8(0)\n"),
    "written-on-one-path": (Kind.UNINITIALIZED, alloc("c", 64) + only_thread(0, "zero_out(c, 64)\n")),
    "hidden-by-max": (
        Kind.UNINITIALIZED,
        alloc("c", 64) + "c.f32x16(0) = max(c.f32x16(0), f32x16(bcast16(1)))\n",
    ),
    "nofill": (Kind.UNINITIALIZED, alloc("c", 64) + send("load.owordx4.nofill", "src", "0", "c", "(t < 1)")),
    "unwritten-slm": (Kind.UNINITIALIZED, SLM + READ_OWN),
    "overread-is-stored": (Kind.UNINITIALIZED, CLEARED + send("load.owordx4", "src", "224", "c")),
    "output-is-read": (Kind.UNINITIALIZED, CLEARED + send("load.owordx4", "dst", "(t * 64)", "c")),
    "two-writers": (Kind.WRITE_RACE, CLEARED + send("store.oword", "dst", "0", "c")),
    "read-after-write": (Kind.SLM_RACE, SLM + WRITE_OWN + READ_OTHER),
    # Thread 0 runs first and writes what thread 1 reads, so this order would give the right values.
    "friendly-order": (Kind.SLM_RACE, SLM + WRITE_OWN + only_thread(1, READ_OTHER)),
    "write-after-read": (Kind.SLM_RACE, SLM + WRITE_OWN + BARRIER + READ_OTHER + WRITE_OWN),
    "write-after-both-read": (
        Kind.SLM_RACE,
        SLM + WRITE_OWN + BARRIER + READ_OTHER + SIGNAL + READ_OWN + WRITE_OWN + WAIT,
    ),
    "write-after-signal": (Kind.SLM_RACE, SLM + SIGNAL + WRITE_OWN + WAIT + READ_OTHER),
    "read-before-wait": (Kind.SLM_RACE, SLM + WRITE_OWN + SIGNAL + READ_OTHER + WAIT),
    "one-thread-waits": (Kind.DEADLOCK, CLEARED + only_thread(0, BARRIER)),
    "half-a-dpasw": (Kind.DEADLOCK, CLEARED + alloc("a", 256) + only_thread(0, DPASW)),
    "different-barriers": (Kind.BARRIER, CLEARED + only_thread(0, BARRIER) + only_thread(1, BARRIER)),
    "wait-alone": (Kind.BARRIER, CLEARED + WAIT),
    "signal-alone": (Kind.BARRIER, CLEARED + SIGNAL),
    "lanes-disagree": (Kind.DIVERGENT_LANES, CLEARED + "if (((0, 1) < bcast2(1))) {\n}\n"),
    "zero-divisor": (Kind.ZERO_DIVISOR, CLEARED + "c.s32(0) = (1 / t)\n"),
    "endless": (Kind.ENDLESS, CLEARED + "for (i = 0; i < 1; i += t) {\n}\n"),
    "overflow": (Kind.ADDRESS_OVERFLOW, CLEARED + send("load.owordx4", "src", "((t * 65536) * 32768)", "c")),
    "too-many-registers": (Kind.OVER_BUDGET, CLEARED + alloc("a", 8192)),
    "too-much-slm": (Kind.OVER_BUDGET, CLEARED + alloc("slm", 131073, "slm")),
    "undefined-variable": (Kind.MALFORMED, CLEARED + "c.s32(0) = nowhere\n"),
}
RIGHT = {
    "barrier": SLM + WRITE_OWN + BARRIER + READ_OTHER + BARRIER + WRITE_OWN,
    "split-barrier": SLM + WRITE_OWN + SIGNAL + READ_OWN + WAIT + READ_OTHER,
    "own-slm": SLM + WRITE_OWN + READ_OWN + WRITE_OWN,
    "one-thread-writes-twice": CLEARED + STORE,
    "2d": load_2d(),
    "wild-but-masked": CLEARED + send("load.owordx4", "src", "-4096", "c", "(t < 0)"),
    "undefined-lane-unused": CLEARED
    + alloc("i", 16)
    + "i.s32(0) = 1\ni.s32x4(0) = (i.s32x4(0) + bcast4(1))\nc.s32(0) = i.s32(0)\n",
    "undefined-times-zero": CLEARED + alloc("a", 64) + "c.s32x16(0) = (a.s32x16(0) * c.s32x16(0))\n",
}


@pytest.mark.parametrize(("kind", "text"), FAULTY.values(), ids=list(FAULTY))
def test_a_faulty_kernel_is_caught(kind, text):
    fault = run(text + STORE).fault
    assert fault and fault.kind is kind, fault


@pytest.mark.parametrize("text", RIGHT.values(), ids=list(RIGHT))
def test_a_right_kernel_raises_no_alarm(text):
    outcome = run(text + STORE)
    assert outcome.fault is None and not outcome.notes


@pytest.mark.parametrize(
    ("gpu", "kind"), [("xehpc", None), ("xe2", Kind.ILLEGAL_2D), ("xehpg", Kind.ILLEGAL_2D)]
)
def test_2d_rules_depend_on_the_gpu(gpu, kind):
    fault = run(load_2d(surface="16,2,18") + STORE, gpu).fault
    assert (fault and fault.kind) is kind


@pytest.mark.parametrize(
    ("gpu", "kind"), [("xehpc", None), ("xe2", Kind.ILLEGAL_2D), ("xe3", Kind.ILLEGAL_2D)]
)
def test_the_largest_pitch_does_not_work_from_xe2_on(gpu, kind):
    fault = run(load_2d("1x1x16", surface=f"16,1,{2**22}") + STORE, gpu).fault
    assert (fault and fault.kind) is kind


@pytest.mark.parametrize(("other_byte", "kind"), [(64, None), (63, Kind.SLM_RACE)])
def test_slm_races_are_found_to_the_byte_after_wider_accesses(other_byte, kind):
    first = only_thread(0, send("store.owordx4", "slm", "0", "c"))
    second = only_thread(1, send("store.u8x1", "slm", str(other_byte), "c"))
    fault = run(SLM + first + second + STORE).fault
    assert (fault and fault.kind) is kind


def test_a_race_in_slm_can_be_waived():
    racing = simulation(SLM + WRITE_OWN + only_thread(1, READ_OTHER) + STORE, dst=128, threads=2)
    racing.waive(Kind.SLM_RACE)
    assert racing.run().fault is None


def test_an_overread_that_reaches_no_output_is_a_note():
    outcome = run(CLEARED + send("load.owordx8", "src", "192", "c") + STORE)
    assert outcome.fault is None
    assert outcome.notes[0].startswith("a read outside src (src[256] at byte 256, thread (0, 0, 0)")


def test_a_fault_names_thread_line_buffer_and_coordinate():
    dst = Buffer(Tensor(Layout.parse("2b4a16b:u8"), (4, 32)), None, is_output=True)
    text = CLEARED + send("store.oword", "dst", "min(((tg_idx0 * 32) + (t * 16)), 96)", "c")
    fault = simulation(text, dst=dst, threads=2, groups=4).run().fault
    site = fault.site
    assert (site.thread, site.line) == (Thread((3, 0, 0), (1, 0, 0)), PROLOGUE_LINES + 3)
    assert (site.buffer, site.coordinate) == ("dst", (2, 16))
    assert site.statement.startswith("store.oword(dst")
    assert "thread (0, 0, 0) of group (3, 0, 0)" in fault.cause


@pytest.mark.parametrize(
    ("text", "strict", "kind", "coordinate"),
    [
        (CLEARED + only_thread(0, STORE), True, Kind.UNWRITTEN, (1, 0)),
        (CLEARED + send("store.owordx3", "dst", "(t * 64)", "c"), True, Kind.UNWRITTEN, (0, 48)),
        (CLEARED + send("store.owordx3", "dst", "(t * 64)", "c"), False, None, None),
        (CLEARED + "c.s32(13) = t\n" + STORE, True, Kind.PADDING, (1, 52)),
        (CLEARED + "c.s32(13) = t\n" + STORE, False, None, None),
    ],
)
def test_outputs_are_written_and_padding_is_zero(text, strict, kind, coordinate):
    dst = Buffer(Tensor(Layout.parse("2a64b:u8"), (2, 48)), None, is_output=True, padding_must_be_zero=strict)
    fault = simulation(text, dst=dst, threads=2).run().fault
    assert ((fault.kind, fault.site.coordinate) if fault else (None, None)) == (kind, coordinate)


def test_the_writer_of_an_element():
    text = CLEARED + STORE + only_thread(1, send("store.oword", "dst", "80", "c"))
    sites = [simulation(text, dst=128, threads=2).writer_of("dst", (at,)) for at in (3, 70, 85)]
    assert [(site.thread.local[0], site.line - PROLOGUE_LINES) for site in sites] == [(0, 3), (1, 3), (1, 5)]


def test_several_host_threads_give_the_same_result_and_the_same_fault():
    src = np.random.default_rng(0).integers(0, 256, 1 << 21, np.uint8)
    copy = alloc("c", 256) + send("load.owordx16", "src", "(tg_idx0 * 256)", "c")
    outcome = simulation(
        copy + send("store.owordx16", "dst", "(tg_idx0 * 256)", "c"), src, src.size, groups=8192
    ).run(4)
    assert np.array_equal(outcome.outputs["dst"], src)
    racing = simulation(
        copy + send("store.owordx16", "dst", "((tg_idx0 % 5000) * 256)", "c"), src, src.size, groups=8192
    )
    assert str(racing.run(4).fault) == str(racing.run(1).fault) != "None"


@pytest.mark.parametrize(("index", "kind"), [("s64(tg_idx0)", None), ("tg_idx0", Kind.ADDRESS_OVERFLOW)])
def test_addresses_in_a_huge_tensor_are_probed_without_memory(index, kind):
    dst = Buffer(vector(U8, 1 << 40), None, is_output=True)
    text = CLEARED + send("store.owordx4", "dst", f"({index} * 1048576)", "c")
    fault = simulation(text, dst=dst, groups=1 << 20).probe_addresses()
    assert (fault and fault.kind) is kind


def test_a_group_may_fill_a_subslice_of_xelp():
    def launch(threads):
        return Launch(GPUS["xelp"], simd=8, regs=128, groups=(1, 1, 1), threads=(threads, 1, 1))

    check_launch(launch(64), Site())
    with pytest.raises(Fault, match="65 threads in a group are needed, of 64"):
        check_launch(launch(65), Site())


def garble(text, rng):
    numbers = list(re.finditer(r"\d+", text))
    for match in sorted(rng.sample(numbers, rng.randint(1, 3)), key=lambda m: -m.start()):
        number = rng.choice([0, 1, 3, 8, 16, 33, 64, 255, 4096, 2**31 - 1, 2**32, 2**63, -1, -64, -(2**31)])
        text = f"{text[: match.start()]}{number}{text[match.end() :]}"
    return text


def test_garbled_ir_gets_a_verdict():
    rng, verdicts = random.Random(0), set()
    extra = "madx8(c, c, a, a[8])@{dst=s32 src1=s16 src2=s16 strides=2,0}\nreorder[4a8b:s32, 8b4a:u8](a, c)\n"
    texts = [text for kind, text in FAULTY.values() if kind is not Kind.ENDLESS]
    for _ in range(1500):
        try:
            fault = run(garble(rng.choice(texts) + alloc("a", 256) + extra + STORE, rng)).fault
        except (ParseError, Unimplemented):
            continue
        verdicts.add(fault and fault.kind)
    assert len(verdicts) > 10
