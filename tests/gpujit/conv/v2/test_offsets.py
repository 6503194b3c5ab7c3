"""Each way of sharing an offset, and what the loops do to it."""

import pytest

from gpujit.conv.v2.emitter import Emitter
from gpujit.conv.v2.offsets import Loop, Storage
from gpujit.conv.v2.requirements import Requirements
from gpujit.conv.v2.sends import plan_1d, plan_2d
from gpujit.conv.v2.tensors import Span, Tensor
from gpujit.conv.v2.view import View
from gpujit.hw import GPUS
from gpujit.ir.context import Context
from gpujit.ir.evaluate import evaluate
from gpujit.ir.expr import ONE, ZERO, Int, Load, Var, buffer
from gpujit.ir.funcs import MASK, WHERE, SendOp
from gpujit.ir.stmt import Call, Store, statements
from gpujit.ir.traverse import find
from gpujit.ir.types import F32, U64

GPU = GPUS["xehpc"]
mb, oc = Var("mb"), Var("oc")
row, column = Var("mb_loop_idx"), Var("oc_loop_idx")
LOOPS = [Loop(column, ZERO, Int(3)), Loop(row, ZERO, Int(5))]
MEMORY, REGISTERS = buffer("dst"), buffer("c")


def matrix(rows=mb, columns=oc):
    return Tensor(F32, (Span("oc", columns, ONE), Span("mb", rows, columns)), {})


def load(tensor, coord, tile, loops=(), plan=plan_1d, unmasked=()):
    out = Emitter(Storage(Context(GPU, 16, 128)), loops)
    send = plan(GPU, View.of(tensor, coord, tile), SendOp.LOAD, Requirements(), unmasked)
    return out, out.messages(send, MEMORY, REGISTERS)


def written(stmt):
    return [found.buf.name for found in find(stmt, Store)]


def test_a_shifted_header_is_made_from_the_first_just_before_its_message():
    coord = {"mb": row * 2, "oc": column * 16}
    out, body = load(matrix(columns=Int(64)), coord, {"mb": 2, "oc": 16}, LOOPS, unmasked={"mb", "oc"})
    first, shift, second = statements(body)

    assert shift.buf is second.args[WHERE]
    assert shift.value is Load(U64, first.args[WHERE]) + 64 * 4
    assert written(out.offsets.setup()) == written(out.offsets.advance(0)) == ["h"]


def test_scattered_headers_each_advance_alone():
    out, body = load(matrix(), {"mb": row, "oc": column * 64}, {"oc": 64}, LOOPS, unmasked={"mb", "oc"})

    assert [call.func.slots for call in statements(body)] == [32, 32]
    assert written(out.offsets.setup()) == written(out.offsets.advance(1)) == ["h", "h_1"]


def test_equal_masks_share_a_buffer_and_a_uniform_one_is_a_scalar():
    out, body = load(matrix(), {"mb": row, "oc": column * 64}, {"oc": 64}, LOOPS)
    first, second = (call.args[MASK].variables for call in find(body, Call))
    sizes = {buf.name: size for buf, size in out.storage.buffers.sizes.items()}

    assert [sizes[var.name] for var in first & second if var.name in sizes] == [4]
    assert sorted(size for name, size in sizes.items() if name[0] == "m") == [4, 128, 128]


def test_a_constant_mask_needs_no_buffer():
    out, body = load(matrix(), {"oc": column * 16}, {"oc": 16}, LOOPS, unmasked={"oc"})

    assert body.args[MASK].variables == {mb}
    assert written(out.offsets.setup()) == ["h"]


def test_equal_increments_share_a_variable():
    out, _ = load(matrix(), {"mb": row, "oc": column * 64}, {"oc": 64}, LOOPS, unmasked={"mb", "oc"})
    first, second = (stmt.value.b for stmt in statements(out.offsets.advance(1)))
    (let,) = out.storage.invariants.values()

    assert first is second and first.variables == {let.var}
    # A row further on, less the three steps of 64 columns that the inner loop took.
    assert evaluate(let.value, {oc: 1000}) == 4 * (1000 - 3 * 64)


def test_a_loop_that_starts_late_starts_its_offsets_late():
    late = [Loop(row, Var("mb_init"), Int(5))]
    out, _ = load(matrix(), {"mb": row * 2}, {"oc": 16}, late, unmasked={"oc"})
    _, position = statements(out.offsets.setup())

    assert evaluate(position.value, {late[0].first: 3}) == 6


@pytest.mark.parametrize(("loop", "moved"), [(0, [20]), (1, [20, 24])])
def test_a_2d_header_moves_by_its_x_and_y(loop, moved):
    coord = {"mb": row * 8, "oc": column * 16}
    out, body = load(matrix(Int(100), Int(64)), coord, {"mb": 8, "oc": 16}, LOOPS, plan=plan_2d)

    assert body.args[MASK] is None
    assert sorted(stmt.offset for stmt in statements(out.offsets.setup())) == [0, 8, 12, 16, 20, 24, 28]
    assert [stmt.offset for stmt in statements(out.offsets.advance(loop))] == moved


def test_a_surface_that_may_be_illegal_gets_no_2d_message():
    assert plan_2d(GPU, View.of(matrix(), {}, {"mb": 8, "oc": 16}), SendOp.LOAD, Requirements()) is None
