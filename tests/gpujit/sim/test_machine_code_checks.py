"""Faults in machine code, and sequences of launches."""

from dataclasses import replace

import numpy as np
import pytest

from gpujit.hw import Arch
from gpujit.ir.types import F32, U8
from gpujit.sim import Buffer, Copy, Fill, Kind, MachineSimulation, Pointer, Thread
from tests.support.machine_code import (
    BARRIER,
    LOAD_64,
    SLM_LOAD_64,
    SLM_STORE_64,
    dispatch,
    load,
    simulation,
    store,
)
from tests.support.simulate import vector

COPY = load(10, descriptor=LOAD_64) + store(10, registers=1)
OWN_OFFSET = "shl (1|M0) r6.0<1>:d r0.8<0;1,0>:ub 0x6:uw\n"
OWN_STORE = store(10, "r6.0<0;1,0>:d", registers=1)
EXCHANGE = f"""{OWN_OFFSET}{load(10, descriptor=LOAD_64)}
    send.slm (1|M0) null r6 r10:1 {SLM_STORE_64}
    BARRIER
    xor (1|M0) r7.0<1>:d r6.0<0;1,0>:d 0x40:w
    send.slm (1|M0) r10 r7 null:0 {SLM_LOAD_64}{OWN_STORE}"""


def fault_of(text, dst=64, **launch):
    return simulation([dispatch(text, **launch)], dst=dst).run().fault


def test_threads_know_their_group_and_lanes():
    text = """mad (1|M0) r6.0<1>:d r0.8<0>:ub r0.1<0>:d 0x2:w
        shl (1|M0) r6.0<1>:d r6.0<0;1,0>:d 0x6:uw
        mov (16|M0) r10.0<1>:d r1.0<1;1,0>:uw"""
    outcome = simulation([dispatch(text + OWN_STORE, threads=2, groups=3)], dst=384).run()
    assert outcome.outputs["dst"].view("i4").tolist() == [*range(32)] * 3


def test_a_fault_names_the_kernel_instruction_statement_thread_and_element():
    step = dispatch(OWN_OFFSET + load(10, descriptor=LOAD_64) + OWN_STORE, threads=2)
    kernel = replace(step.kernel, statements=("", "", "", "", "store(dst)", ""))
    fault = simulation([replace(step, kernel=kernel)], dst=100).run().fault
    assert fault.kind is Kind.GLOBAL_BOUNDS
    assert fault.site.thread == Thread((0, 0, 0), (1, 0, 0))
    assert str(fault.site).startswith(
        "dst[100] at byte 100, thread (1, 0, 0) of group (0, 0, 0), test instruction 5: "
    )
    assert "send.ugm" in fault.site.instruction and fault.site.statement == "store(dst)"


@pytest.mark.parametrize(
    ("kind", "text", "launch"),
    [
        (Kind.READ_ONLY, COPY, {"pointer": "src"}),
        (Kind.GLOBAL_BOUNDS, COPY, {"pointer": None}),
        (Kind.GLOBAL_BOUNDS, load(10, 0x7FFF0000, LOAD_64) + COPY, {}),
        (Kind.MISALIGNED, load(10, 2, LOAD_64) + COPY, {}),
        (Kind.UNWRITTEN, COPY, {"dst": 128}),
        (Kind.UNINITIALIZED, store(10, registers=1), {}),
        (Kind.UNINITIALIZED, load(10, 224, LOAD_64) + store(10, registers=1), {}),
        (Kind.UNINITIALIZED, "add (16|M0) r10.0<1>:d r10.0<1;1,0>:d 0x1:w" + store(10, registers=1), {}),
        (Kind.UNINITIALIZED, "(W&f1.0) mov (16|M0) r1.0<1>:d 0x1:w" + store(1, registers=1), {}),
        (Kind.WRITE_RACE, COPY, {"threads": 2}),
        (Kind.SLM_RACE, EXCHANGE.replace("BARRIER", ""), {"threads": 2, "slm": 128, "dst": 128}),
        (Kind.SLM_BOUNDS, EXCHANGE.replace("BARRIER", BARRIER), {"threads": 2, "slm": 64, "dst": 128}),
        (Kind.BARRIER, BARRIER.replace("r0.11", "r0.10") + COPY, {}),
        (Kind.BARRIER, "sync.bar (1|M0) null:ud\n" + COPY, {}),
        (Kind.ENDLESS, "L1:\njmpi (1|M0) L1", {}),
        (Kind.REGISTER_BOUNDS, "mov (32|M0) r127.0<1>:d 0x0:w", {}),
        (Kind.ILLEGAL_REGION, "add (8|M0) r10.0<1>:f r1.0<2;1,0>:f r1.0<1;1,0>:f\n" + COPY, {}),
        (Kind.MALFORMED, "mad (16|M0) r10.0<1>:f r10.0<1>:f r11.0<1>:hf8 r12.0<1>:hf8\n" + COPY, {}),
        (Kind.OVER_BUDGET, COPY, {"slm": 1 << 20}),
        (Kind.DIVERGENT_LANES, "mov (1|M0) f0.0<1>:uw 0x1:uw\n(W&f0.0) if (16|M0) L1 L1\nL1:\n" + COPY, {}),
    ],
)
def test_fault(kind, text, launch):
    launch = dict(launch)
    size, pointer = launch.pop("dst", 64), launch.pop("pointer", "dst")
    assert simulation([dispatch(text, dst=pointer, **launch)], dst=size).run().fault.kind is kind


def test_a_barrier_orders_slm():
    assert fault_of(EXCHANGE.replace("BARRIER", BARRIER), 128, threads=2, slm=128) is None


def test_a_register_written_on_one_path_is_undefined_on_the_other():
    text = f"""cmp (16|M0) (eq)f0.0 null:d r0.8<0;1,0>:ub 0x0:w
        (W&f0.0) if (16|M0) L1 L1
        mov (16|M0) r10.0<1>:d 0x1:w
        mov (16|M0) r11.0<1>:d r10.0<1;1,0>:d
        L1:
        mov (16|M0) r11.0<1>:d r10.0<1;1,0>:d
        {OWN_OFFSET}{store(11, "r6.0<0;1,0>:d", registers=1)}"""
    assert fault_of(text) is None
    assert fault_of(text, 128, threads=2).kind is Kind.UNINITIALIZED


def test_a_missing_wait_fails_unless_it_is_waived():
    waived = simulation([dispatch(COPY)])
    assert waived.run().fault is None
    assert MachineSimulation(waived.steps, waived.buffers).run().fault.kind is Kind.SCOREBOARD


def test_misalignment_is_waived_only_in_the_buffer_that_is_named():
    run = simulation([dispatch(load(10, 2, LOAD_64) + store(10, registers=1))])
    run.waive(Kind.MISALIGNED, "dst")
    assert run.run().fault.kind is Kind.MISALIGNED
    run.waive(Kind.MISALIGNED, "src")
    assert run.run().outputs["dst"].tolist() == [*range(2, 66)]


def test_an_address_that_loses_its_carry_is_caught():
    text = """mov (2|M0) r5.0<1>:ud r4.0<1;1,0>:ud
        add (1|M0) r5.0<1>:ud r5.0<0;1,0>:ud 0x3c0:w
        send.ugm (1|M0) r10 r5 null:0 """
    step = dispatch(text + LOAD_64 + store(10, registers=1))
    assert simulation([step], np.zeros(1024, np.uint8)).run().fault.kind is Kind.GLOBAL_BOUNDS


def test_a_racing_read_counts_only_if_it_reaches_an_output():
    read = f"mov (1|M0) r5.0<1>:uq r4.1<0;1,0>:uq\nsend.ugm (1|M0) r10 r5 null:0 {LOAD_64}\n{OWN_OFFSET}"
    cleared = Buffer(vector(U8, 128), np.zeros(128, np.uint8), is_output=True)
    assert fault_of(read + OWN_STORE, cleared, threads=2).kind is Kind.WRITE_RACE
    assert fault_of(read + load(10, descriptor=LOAD_64) + OWN_STORE, cleared, threads=2) is None


def test_compare_and_swap_stands_in_for_a_float_atomic():
    text = """mov (8|M0) r6.0<1>:uw 0x76543210:uv
        shl (8|M0) r7.0<1>:ud r6.0<8;8,1>:uw 0x2:uw
        add (4|M0) r13.0<1>:uq r4.1<0;1,0>:uq r7.0<1;1,0>:ud
        add (4|M0) r14.0<1>:uq r4.1<0;1,0>:uq r7.4<1;1,0>:ud
        mov (8|M0) r16.0<1>:f 0x0:w
        mov (1|M0) f1.0<1>:uw 0xff:uw
        L1:
        mov (8|M0) r18.0<1>:f r16.0<8;8,1>:f
        add (8|M0) r17.0<1>:f r16.0<8;8,1>:f 0x3f800000:f
        (W&f1.0) send.dc1 (8|M0) r16 r13 r16 0x80 0x414aeff
        (W&f1.0) cmp (8|M0) (ne)f1.0 null:f r18.0<8;8,1>:f r16.0<8;8,1>:f
        (W&f1.0) while (8|M0) L1"""
    sums = Buffer(vector(F32, 8), np.arange(8, dtype="f4").view("u1"), is_output=True)
    outcome = simulation([dispatch(text, threads=2, groups=3, arch=Arch.XELP)], dst=sums).run()
    assert outcome.fault is None
    assert outcome.outputs["dst"].tolist() == [*range(6, 14)]


def through_scratch(*steps):
    return simulation([*steps, dispatch(COPY, src="scratch")], scratch=Buffer.scratch(128))


def test_a_launch_reads_what_an_earlier_one_wrote():
    run = through_scratch(dispatch(COPY, dst="scratch"))
    assert list(run.run().outputs) == ["dst"]
    assert run.run().outputs["dst"].tolist() == [*range(64)]
    other = run.with_buffers({**run.buffers, "src": replace(run.buffers["src"], data=np.ones(256, np.uint8))})
    assert other.run().outputs["dst"].tolist() == [1] * 64


@pytest.mark.parametrize(
    "step",
    [
        dispatch(COPY, dst=Pointer("scratch", 4)),
        Fill(Pointer("scratch"), b"\0", 63),
        Copy(Pointer("scratch"), Pointer("scratch", 64), 64),
    ],
)
def test_what_no_step_has_written_stays_undefined(step):
    assert through_scratch(step).run().fault.kind is Kind.UNINITIALIZED


def test_the_host_fills_and_copies():
    steps = [Fill(Pointer("dst"), b"\1\2", 61), Copy(Pointer("dst", 61), Pointer("src", 7), 3)]
    outcome = simulation(steps).run()
    assert outcome.fault is None
    assert outcome.outputs["dst"].tolist() == [*[1, 2] * 30, 1, 7, 8, 9]
    assert simulation(steps[:1]).run().fault.kind is Kind.UNWRITTEN
    assert simulation([Fill(Pointer("dst", 1), b"\0", 64)]).run().fault.kind is Kind.GLOBAL_BOUNDS
    assert simulation([Fill(Pointer("src"), b"\0", 4)]).run().fault.kind is Kind.READ_ONLY


def test_races_end_with_each_launch_and_the_last_writer_is_named():
    both = dispatch(OWN_OFFSET + load(10, descriptor=LOAD_64) + OWN_STORE, threads=2)
    run = simulation([both, dispatch(COPY, dst=Pointer("dst", 64))], dst=128)
    assert run.run().fault is None
    assert (run.writer_of("dst", (0,)).line, run.writer_of("dst", (64,)).line) == (5, 4)


def test_a_dpasw_takes_its_first_rows_from_the_even_thread():
    text = """mov (16|M0) r10.0<1>:d 0x1010101:d
        mov (16|M0) r12.0<1>:d 0x1010101:d
        mov (32|M0) r14.0<1>:uw 0x0:uw
        mov (32|M0) r16.0<1>:uw 0x0:uw
        add (8|M0) r20.0<1>:d r0.8<0;1,0>:ub 0x1:w
        dpasw.8x2 (8|M0) r30.0:d null:d r10.0:b r20.0:ub
        sync.nop (1|M0) null:ud
        shl (1|M0) r6.0<1>:d r0.8<0;1,0>:ub 0x6:uw
        add (1|M0) r5.0<1>:uq r4.1<0;1,0>:uq r6.0<0;1,0>:d
        send.ugm (1|M0) null r5 r30:2 0x0 0x200d584"""
    outcome = simulation([dispatch(text, threads=2, arch=Arch.XEHPG)], dst=128).run()
    assert outcome.outputs["dst"].view("i4").tolist() == ([4] * 8 + [8] * 8) * 2
    alone = fault_of(text, arch=Arch.XEHPG)
    assert alone.kind is Kind.DEADLOCK and "dpasw" in alone.site.instruction


def test_a_2d_load_takes_its_shape_from_the_header_and_pads_with_zeros():
    text = """mov (1|M0) r6.0<1>:uq r4.0<0;1,0>:uq
        mov (1|M0) r6.2<1>:d 0x3f:w
        mov (1|M0) r6.3<1>:d 0x3:w
        mov (1|M0) r6.4<1>:d 0x3f:w
        mov (1|M0) r6.5<1>:d 0x1:w
        mov (1|M0) r6.6<1>:d 0x2:w
        mov (1|M0) r6.7<1>:d 0x202:w
        CHANGE
        send.ugm (1|M0) r10 r6 null:0 0x0 0x2100403"""
    text += store(10, registers=1)
    outcome = simulation([dispatch(text.replace("CHANGE", ""))], np.arange(64, dtype="i4")).run()
    assert outcome.outputs["dst"].view("i4").tolist() == [33, 34, 35, 0, 49, 50, 51, *[0] * 9]
    changed = text.replace("CHANGE", "add (1|M0) r6.7<1>:d r6.7<0;1,0>:d 0x1:w")
    assert fault_of(changed).kind is Kind.ILLEGAL_2D


def test_no_gpu_has_an_atomic_on_bytes():
    text = "mov (32|M0) r10.0<1>:ud 0x0:ud\nsend.ugm (16|M0) null r10 r10:1 0x0 0x4000993"
    fault = simulation([dispatch(text)]).run().fault
    assert (fault.kind, fault.cause) == (Kind.MALFORMED, "no GPU has an atomic fadd on bytes")
