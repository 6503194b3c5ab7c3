import gc
import weakref

import pytest

from gpujit.ir.evaluate import evaluate
from gpujit.ir.expr import (
    HOLDS_DIVISION,
    HOLDS_LOAD,
    Binary,
    Float,
    Int,
    Load,
    Var,
    broadcast,
    buffer,
    cast,
    fold_all,
    vector,
)
from gpujit.ir.interning import building, forget_unused_nodes
from gpujit.ir.ops import Op
from gpujit.ir.parser import parse_expr
from gpujit.ir.types import F32, S16, S32, S64, U8, U16, U32, U64, common_type

x, y = Var("x"), Var("y")


def test_equal_spelling_is_one_node_and_the_key_ignores_commutative_order():
    assert x * 2 + y is x * 2 + y
    assert x * 2 + y is not y + 2 * x
    assert (x * 2 + y).key is (y + 2 * x).key
    assert (x - y).key is not (y - x).key


def test_nodes_that_python_would_call_equal_stay_apart():
    assert Var("x") is not x
    assert Float(0.0) is not Float(-0.0)
    assert Float(1.0) is not Int(1)


def test_operators_fold_constants_and_nothing_else():
    assert Int(-7) // 2 is Int(-4)
    assert (Int(2**30) * 4).type is S64
    assert vector([1, 2]) + broadcast(10, 2) is vector([11, 12])
    assert str(x + 0) == "(x + 0)"
    assert fold_all(Binary(Op.ADD, x, Binary(Op.MUL, Int(2), Int(3)))) is x + 6


def test_an_expression_has_no_truth_value():
    with pytest.raises(TypeError, match="no truth value"):
        bool(x < 1)


@pytest.mark.parametrize(
    ("a", "b", "common"), [(U8, S16, S32), (S32, U32, U32), (U32, S64, S64), (U64, F32, F32)]
)
def test_types_promote_as_in_c(a, b, common):
    assert common_type(a, b) is common_type(b, a) is common


def test_a_cast_undoes_a_cast():
    assert cast(cast(x, U64), S32) is x
    assert cast(300, U8) is Int(44)


def test_addresses_accumulate():
    buf = buffer("buf")
    assert buf[4][8] is buf[12]
    assert Load(S32, buf[4], 8, stride=4) is Load(S32, buf, 12)


def test_a_node_knows_what_its_subtree_holds():
    buf = buffer("buf")
    expr = (Load(S32, buf) + x) * 2
    assert expr.holds & HOLDS_LOAD
    assert not expr.holds & HOLDS_DIVISION
    assert expr.variables == {buf, x}


def test_forgetting_frees_dead_nodes_and_keeps_live_ones():
    live = vector([x + 101, y]) * broadcast(3, 2)
    dead = weakref.ref((x + 102).key)
    forget_unused_nodes(above=0)
    assert dead() is None
    assert vector([x + 101, y]) * broadcast(3, 2) is live


def test_the_collector_runs_again_after_a_failed_build():
    with pytest.raises(KeyError), building():
        assert not gc.isenabled()
        raise KeyError
    assert gc.isenabled()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("(x + 1)", -(2**31)),
        ("(s64(x) + 1)", 2**31),
        ("u64((x + 1))", 2**64 - 2**31),
        ("(y / 2)", -4),
        ("(y % 2)", 1),
        ("u8.sat(y)", 0),
        ("((x, y) < bcast2(0))", (False, True)),
        ("u16(((x, y) < bcast2(0)))", 2),
        ("boolx2(bits)", (True, False)),
        ("((y < 0) ? 1 : 2)", 1),
        ("mad(1, y, 2)", -13),
        ("imod(y, 4, 0)", 1),
    ],
)
def test_evaluate(text, value):
    bits = Var("bits", U16)
    expr = parse_expr(text, {"x": x, "y": y, "bits": bits})
    assert evaluate(expr, {x: 2**31 - 1, y: -7, bits: 1}) == value


def test_evaluate_asks_for_registers_and_refuses_floats():
    load = Load(S32, buffer("buf"), 8)
    assert evaluate(load + 1, {}, lambda read: read.offset) == 9
    with pytest.raises(ValueError, match="reads registers"):
        evaluate(load, {})
    with pytest.raises(ValueError, match="not an integer"):
        evaluate(Float(1.0), {})
