"""A sample of the faults planted in the real oneDNN's machine code."""

from benchmarks.late_schedules import late_orders
from benchmarks.machine_mutators import MUTATORS
from benchmarks.planted_machine_faults import plant, subjects
from gpujit.hw import GPUS
from tests.support.assembly import assembled
from tests.support.onednn import real_library


def test_each_kind_of_fault_is_caught():
    kinds = {mutator: kind for kind, mutators in MUTATORS.items() for mutator in mutators}
    kernels = subjects(real_library(), [GPUS["xehpg"], GPUS["xe2"]], seed=0)
    planted = list(plant(kernels, list(kinds), each=2, seed=0))
    assert [fault.where for fault in planted if fault.fate == "missed"] == []
    assert {kinds[fault.mutator] for fault in planted if fault.fate == "caught"} == set(MUTATORS)


def test_a_load_that_nothing_awaits_may_finish_after_its_reader():
    text = "(W) send.ugm (1|M0) r10 r5 null:0 0x0 0x220d780 {$1}\nmov (1|M0) r8.0<1>:d r10.0<0;1,0>:d "
    before, after = assembled(text + "{$1.dst}"), assembled(text)
    assert list(late_orders(before.instructions, after.instructions, 1)) == [[1, 0, 2]]
