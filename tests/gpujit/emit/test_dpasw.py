import pytest

from gpujit.emit.dpas_chains import forward_sums, in_multiplies, mark_atomic
from gpujit.emit.dpasw import inject_dpasw
from gpujit.hw import GPUS
from gpujit.ir.expr import Int, Var, buffer
from gpujit.ir.funcs import WHERE, Dpas, Send, SendOp
from gpujit.ir.printer import format_stmt
from gpujit.ir.stmt import Call, Group, seq
from gpujit.ir.types import HWORD, S8, S32

MEM, A, B, C = map(buffer, ("mem", "a", "b", "c"))
THREAD, ROW = Var("thr_idx0"), Var("row")
DPAS = Dpas(8, 8, 8, S32, S8, S8)


def load(address, reg, mask=None, hwords=8):
    return Call(
        Send(SendOp.LOAD, HWORD.x(hwords), lsc=True), (MEM, ROW + address, A[reg], mask, None, None, None)
    )


def dpas(c, b, a, func=DPAS):
    return Call(func, (C[c], C[c], B[b], A[a]))


def lines(stmt):
    return [line.strip().partition(", (nil)")[0] for line in format_stmt(stmt).strip().split("\n")]


def test_each_thread_keeps_one_load_of_a_pair():
    body = seq([load(0, 0), load(1024, 256), dpas(0, 0, 0), dpas(256, 0, 256)])
    shared = inject_dpasw(GPUS["xehpg"], body, THREAD)
    assert lines(shared.body) == [
        "load.hwordx8(mem, ((row + 0) + ((thr_idx0 % 2) * 1024)), a[0]",
        "dpasw8x8.x8(c[0], c[0], b[0], a[0])",
        "dpasw8x8.x8(c[256], c[256], b[0], a[128])",
    ]
    assert (shared.src2_buf, shared.src2_size) == (A, 256)
    # The second half of the first result changes places with the first half of the second.
    assert dict(shared.permutation) == {4: 8, 5: 9, 6: 10, 7: 11, 8: 4, 9: 5, 10: 6, 11: 7}


def test_each_thread_keeps_half_of_a_lone_load():
    shared = inject_dpasw(GPUS["xehpg"], seq([load(0, 0), dpas(0, 0, 0), dpas(256, 256, 0)]), THREAD)
    assert lines(shared.body) == [
        "load.hwordx4(mem, ((row + 0) + ((thr_idx0 % 2) * 128)), a[0]",
        "dpasw8x8.x8(c[0], c[0], b[0], a[0])",
        "dpasw8x8.x8(c[256], c[256], b[256], a[0])",
    ]
    assert (shared.src2_size, shared.permutation) == (128, ())


LEFT_ALONE = {
    "no dpasw on this gpu": ("xehpc", load(0, 0)),
    "a mask could differ": ("xehpg", load(0, 0, mask=Int(7) > ROW)),
    "the address does differ": ("xehpg", load(0, 0).with_arg(WHERE, THREAD * 256)),
    "the load is not all of src2": ("xehpg", load(0, 0, hwords=4)),
}


@pytest.mark.parametrize(("gpu", "message"), LEFT_ALONE.values(), ids=list(LEFT_ALONE))
def test_left_alone(gpu, message):
    assert inject_dpasw(GPUS[gpu], seq([message, dpas(0, 0, 0)]), THREAD) is None


def test_atomic_chains_end_where_src1_changes():
    dp4a = Dpas(8, 1, 1, S32, S8, S8)
    calls = [dpas(0, 0, 0), dpas(256, 0, 256), dpas(512, 256, 0), dpas(768, 256, 256), dpas(0, 256, 0, dp4a)]
    marked = in_multiplies(Group("mul", seq(calls)), mark_atomic)
    assert [call.atomic for call in marked.body.stmts] == [True, False, True, False, False]
    assert not any(call.atomic for call in in_multiplies(Group("other", seq(calls)), mark_atomic).body.stmts)


def test_a_dpas_moves_up_to_take_the_sums_of_the_last_on_its_accumulator():
    calls = [dpas(0, 0, 0), dpas(256, 0, 256), dpas(0, 256, 512), dpas(256, 256, 768), dpas(0, 512, 1024)]
    chained = mark_atomic(forward_sums(seq(calls))).stmts
    assert [call.args for call in chained] == [calls[i].args for i in (0, 2, 1, 3, 4)]
    assert [call.forwards for call in chained] == [True, False, True, False, False]
    assert [call.atomic for call in chained] == [True, True, True, False, False]
