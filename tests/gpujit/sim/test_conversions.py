"""Each narrow type against ml-dtypes and NumPy, for every bit pattern."""

import ctypes
from itertools import product

import llvmlite.binding as llvm
import numpy as np
import pytest
from llvmlite import ir

from gpujit.sim.machine.conversions import convert
from gpujit.sim.machine.vectors import I64, STORAGE, Emitter, size_of
from tests.support.simulate import alloc, blocks, dtype, simulation

SMALL_FLOATS = ["f16", "bf16", "bf8", "hf8"]
INTEGERS = ["s8", "u8", "s16", "u16", "s32", "u32"]
PIECE = 256

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def reordered(values, src, dst):
    count = values.size
    values = np.resize(values, -(-count // PIECE) * PIECE)
    before, after = PIECE * dtype(src).itemsize, PIECE * dtype(dst).itemsize
    text = (
        alloc("a", before) + alloc("c", after) + blocks("load", "src", "a", before, f"(tg_idx0 * {before})")
    )
    text += f"reorder[{PIECE}a:{src}, {PIECE}a:{dst}](c, a)\n"
    text += blocks("store", "dst", "c", after, f"(tg_idx0 * {after})")
    groups = values.size // PIECE
    outcome = simulation(text, values, groups * after, groups=groups).run()
    assert outcome.fault is None
    return outcome.outputs["dst"].view(dtype(dst))[:count]


def every_pattern(kind):
    size = dtype(kind).itemsize
    return np.arange(256**size, dtype=f"u{size}").view(dtype(kind))


def hard_floats(kind):
    """Every value of the type, every tie between two, the floats next to those, and the extremes."""
    exact = np.unique(every_pattern(kind).astype(np.float32).astype(np.float64))
    exact = exact[np.isfinite(exact)]
    beyond = 2 * exact[-1] - exact[-2]
    exact = np.concatenate([[-beyond], exact, [beyond]])
    points = np.concatenate([exact, (exact[1:] + exact[:-1]) / 2]).astype(np.float32)
    specials = np.array([np.inf, -np.inf, np.nan, -0.0, 1e-45, 3.4e38], np.float32)
    return np.concatenate([points, np.nextafter(points, np.inf), np.nextafter(points, -np.inf), specials])


def assert_same(got, expected):
    is_nan = np.isnan(expected.astype(np.float64))
    assert np.array_equal(np.isnan(got.astype(np.float64)), is_nan)
    assert got[~is_nan].tobytes() == expected[~is_nan].tobytes()


@pytest.mark.parametrize("kind", SMALL_FLOATS)
def test_every_pattern_widens_exactly(kind):
    assert_same(reordered(every_pattern(kind), kind, "f32"), every_pattern(kind).astype(np.float32))


@pytest.mark.parametrize("kind", SMALL_FLOATS)
def test_f32_rounds_to_nearest_even(kind):
    assert_same(reordered(hard_floats(kind), "f32", kind), hard_floats(kind).astype(dtype(kind)))


@pytest.mark.parametrize(("src", "dst"), list(product([*SMALL_FLOATS, *INTEGERS[:4]], SMALL_FLOATS)))
def test_every_pattern_to_a_small_float(src, dst):
    values = every_pattern(src)
    assert_same(reordered(values, src, dst), values.astype(np.float32).astype(dtype(dst)))


@pytest.mark.parametrize(("src", "dst"), list(product([*INTEGERS, "f16", "f32", "f64"], INTEGERS)))
def test_conversion_to_integers_saturates_with_ties_to_even(src, dst):
    if dtype(src).itemsize <= 2:
        values = every_pattern(src)
    else:
        edges = np.array([0, 1, 127, 255, 32767, 65535, 2**31 - 1, 2**32 - 1, 2**40], np.float64)
        numbers = np.add.outer(np.concatenate([edges, -edges]), np.arange(-2, 2.5, 0.5)).ravel()
        values = (numbers.astype(np.int64) if src in INTEGERS else np.append(numbers, np.nan)).astype(
            dtype(src)
        )
    limits = np.iinfo(dtype(dst))
    expected = np.clip(np.rint(np.nan_to_num(values.astype(np.float64))), limits.min, limits.max)
    assert np.array_equal(reordered(values, src, dst), expected)


@pytest.mark.parametrize(("src", "dst"), [("f16", "f32"), ("f32", "f16")])
def test_f16_on_a_cpu_with_no_instructions_for_it(src, dst):
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [I64] * 3), "convert")
    e = Emitter(ir.IRBuilder(function.append_basic_block()))
    target, source, count = function.args

    def chunk(i):
        value = e.load(e.at(source, i, size_of(STORAGE[src])), STORAGE[src], 8)
        e.store(e.at(target, i, size_of(STORAGE[dst])), convert(e, value, src, dst, native_f16=False))

    e.loop(count, 8, chunk)
    e.builder.ret_void()
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(str(module)), machine)
    engine.finalize_object()
    values = every_pattern("f16") if src == "f16" else hard_floats("f16")
    values = np.resize(values, -(-values.size // 8) * 8)
    got = np.zeros(values.size, dtype(dst))
    run = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)(engine.get_function_address("convert"))
    run(got.ctypes.data, values.ctypes.data, values.size)
    assert_same(got, values.astype(dtype(dst)))
