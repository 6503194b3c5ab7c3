"""What each instruction of machine code computes, against NumPy."""

import numpy as np
import pytest
from ml_dtypes import float4_e2m1fn

from gpujit.errors import Unimplemented
from tests.support.machine_code import computed
from tests.support.simulate import dtype

RANDOM = np.random.default_rng(0)
A, B, C = RANDOM.integers(-(2**31), 2**31, (3, 16)).astype("i4")
X, Y, Z = (RANDOM.standard_normal((3, 16)) * 3).astype("f4")
WIDE_A, WIDE_B = A.astype("i8"), B.astype("i8")
NEAREST = "or (1|M0) cr0.0<1>:ud cr0.0<0;1,0>:ud 0x14c0:uw\n"


def operands(text):
    """`A:d` is the first operand as a vector of dwords, and `A3:d` the same in three-source form."""
    for letter, register in zip("ABC", (10, 20, 30), strict=True):
        text = text.replace(f"{letter}3:", f"r{register}.0<1>:").replace(
            f"{letter}:", f"r{register}.0<1;1,0>:"
        )
    return text.replace("D:", "r90.0<1>:")


@pytest.mark.parametrize("lanes", [1, 4, 16])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("add D:d A:d -B:d", A - B),
        ("add D:d (abs)A:d 0xffff:w", abs(A) - 1),
        ("add (sat)D:d A:d B:d", np.clip(WIDE_A + B, -(2**31), 2**31 - 1).astype("i4")),
        ("add D:q A:d B:ud", WIDE_A + B.view("u4")),
        ("add3 D:d A3:d B3:d C3:d", A + B + C),
        ("mul D:d A:d B:w", A * B.view("i2")[:16]),
        ("mul D:q A:d B:d", WIDE_A * B),
        ("mad D:d A3:d B3:d 0x7:w", A + B * 7),
        ("and D:d -A:d B:d", ~A & B),
        ("xor D:uw A:uw B:uw", (A ^ B).view("u2")[:16]),
        ("not D:d A:d", ~A),
        ("bfn.0xca D:d A3:d B3:d C3:d", (C & B) | (~C & A)),
        ("shl D:d A:d B:d", A << (B & 31)),
        ("shl D:q A:d 0x21:uw", WIDE_A << 33),
        ("shr D:d A:d 0x3:uw", (A.view("u4") >> 3).view("i4")),
        ("asr D:d A:d 0x3:uw", A >> 3),
        ("asr D:ud A:ud 0x3:uw", A.view("u4") >> 3),
        ("sel (lt)f0.0 D:d A:d B:d", np.minimum(A, B)),
        ("sel (ge)f0.0 D:ud A:ud B:ud", np.maximum(A.view("u4"), B.view("u4"))),
        ("cmp (gt)f0.0 D:d A:d B:ud", -(B.view("u4") < WIDE_A).astype("i4")),
        ("mov (sat)D:ub A:w", np.clip(A.view("i2")[:16], 0, 255).astype("u1")),
        ("mov D:d A:b", A.view("i1")[:16].astype("i4")),
        ("mov D:f A:ud", A.view("u4").astype("f4")),
        ("mov D:w 0xfedc3210:v", np.array([0, 1, 2, 3, -4, -3, -2, -1] * 2, "i2")),
        (
            "dp4a D:d A3:d B3:d C3:ud",
            A + (B.view("i1").astype("i4") * C.view("u1")).reshape(16, 4).sum(1, "i4"),
        ),
    ],
)
def test_integers(text, expected, lanes):
    opcode, rest = text.split(" ", 1)
    got = computed(f"{opcode} ({lanes}|M0) {operands(rest)}", expected.dtype, A, B, C)
    assert np.array_equal(got[:lanes], expected[:lanes])
    assert not got[lanes:].any()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mad D:f A3:f -B3:f C3:f", X - Y.astype("f8") * Z),
        ("mul D:f (abs)A:f r20.3<0;1,0>:f", abs(X) * Y[3]),
        ("add (sat)D:f A:f 0x3f000000:f", np.clip(X + 0.5, 0, 1)),
        ("csel (le)f0.0 D:f A3:f B3:f C3:f", np.where(Z <= 0, X, Y)),
        ("rnde D:f A:f", np.rint(X)),
        ("rndd D:f A:f", np.floor(X)),
        ("math.inv D:f A:f", 1 / X),
        ("math.exp D:f A:f", np.exp2(X)),
        ("math.log D:f (abs)A:f", np.log2(abs(X))),
        ("math.sqt D:f (abs)A:f", np.sqrt(abs(X))),
        ("math.tanh D:f A:f", np.tanh(X)),
        ("math.sigm D:f A:f", 1 / (1 + np.exp(-X))),
    ],
)
def test_floats(text, expected):
    opcode, rest = text.split(" ", 1)
    got = computed(f"{opcode} (16|M0) {operands(rest)}", "f4", X, Y, Z)[:16]
    assert np.allclose(got, expected, rtol=1e-6, atol=0)


@pytest.mark.parametrize(("name", "kind"), [("hf", "f16"), ("bf", "bf16"), ("df", "f64")])
def test_other_floats_round_to_nearest(name, kind):
    got = computed(operands(f"mov (16|M0) D:{name} A:f"), dtype(kind), X)[:16]
    assert np.array_equal(got, X.astype(dtype(kind)))


def test_cr0_chooses_how_floats_become_integers():
    move = operands("mov (16|M0) D:d A:f")
    assert np.array_equal(computed(move, "i4", X)[:16], np.trunc(X))
    assert np.array_equal(computed(NEAREST + move, "i4", X)[:16], np.rint(X))


@pytest.mark.parametrize(("size", "name"), [(1, "ub"), (2, "uw"), (4, "ud")])
@pytest.mark.parametrize(("source", "step"), [((2, 1, 0), 1), ((1, 1, 0), 4), ((8, 4, 1), 2), ((0, 2, 4), 1)])
def test_regions(size, name, source, step):
    data = RANDOM.integers(1, 256, 256).astype("u1").view(f"u{size}")
    (vertical, width, horizontal), lane = source, np.arange(8)
    got = computed(
        f"mov (8|M0) r90.1<{step}>:{name} r10.2<{vertical};{width},{horizontal}>:{name}", data.dtype, data
    )
    expected = np.zeros_like(got)
    expected[1 + lane * step] = data[2 + lane // width * vertical + lane % width * horizontal]
    assert np.array_equal(got, expected)


def test_sources_are_read_before_the_destination_is_written():
    data = np.arange(1, 129, dtype="u2")
    text = "mov (32|M0) r90.0<1>:uw r10.0<1;1,0>:uw\nmov (32|M0) r90.0<1>:ud r90.0<1;1,0>:uw"
    assert np.array_equal(computed(text, "u4", data)[:32], data[:32])


def test_a_predicated_comparison_keeps_the_bits_of_other_lanes():
    text = """cmp (16|M0) (gt)f0.1 null:f A:f 0x0:f
        (W&f0.1) cmp (16|M0) (lt)f0.1 null:f B:f 0x0:f
        (W&~f0.1) mov (16|M0) D:hf C:f"""
    got = computed(operands(text), "f2", X, Y, Z)[:16]
    assert np.array_equal(got, np.where((X > 0) & (Y < 0), 0, Z.astype("f2")))


@pytest.mark.parametrize(("flag", "any_", "all_"), [(0x0000, 0, 0), (0x0100, 1, 0), (0xFFFF, 1, 1)])
def test_a_predicate_may_reduce_its_bits(flag, any_, all_):
    text = f"""mov (1|M0) f1.0<1>:uw {flag:#x}:uw
        (W&f1.0.any) mov (16|M0) r90.0<1>:d 0x1:w
        (W&f1.0.all) mov (16|M0) r91.0<1>:d 0x1:w"""
    assert computed(text, "i4")[:32].tolist() == [any_] * 16 + [all_] * 16


def test_lanes_beyond_the_kernels_width_do_not_run():
    assert computed("() mov (32|M0) r90.0<1>:d 0x1:w", "i4")[:32].tolist() == [1] * 16 + [0] * 16


@pytest.mark.parametrize("lanes", [1, 2, 16])
def test_a_carry_goes_to_the_accumulator(lanes):
    text = f"addc ({lanes}|M0) null:ud A:ud B:ud\nmov ({lanes}|M0) D:ud acc0.0<1;1,0>:ud"
    carries = A.view("u4").astype("i8") + B.view("u4") >> 32
    assert np.array_equal(computed(operands(text), "u4", A, B)[:lanes], carries[:lanes])


@pytest.mark.parametrize(("opcode", "shift"), [("mach", 32), ("macl", 0)])
def test_a_long_product_uses_the_accumulator_lane_of_its_destination(opcode, shift):
    def product(lane):
        text = f"""mov (16|M0) acc0.0<1>:d 0x0:w
            mul (1|M0) acc0.{lane}<1>:d r10.0<0;1,0>:d r20.0<0;1,0>:uw
            {opcode} (1|M0) r90.3<1>:d r10.0<0;1,0>:d r20.0<0;1,0>:d"""
        return computed(text, "i4", A, B)[3]

    expected = (WIDE_A * WIDE_B >> shift).astype("i4")[0]
    assert product(3) == expected != product(0)


def test_movi_reads_where_a0_says():
    text = """mov (8|M0) r6.0<1>:uw 0x1234567:uv
        mad (8|M0) a0.0<1>:uw 0x280:uw r6.0<1>:uw 0x4:uw
        movi (8|M0) r90.0<1>:ud r[a0.0,0]<0;1,0>:ud null:ud"""
    assert np.array_equal(computed(text, "i4", A)[:8], A[7::-1])


def test_a_run_of_mads_sees_what_an_earlier_one_wrote():
    text = """mad (16|M0) r90.0<1>:f A3:f B3:f r30.0<0>:f
        mad (16|M0) r91.0<1>:f A3:f r90.0<1>:f r30.1<0>:f"""
    first = X + Y * Z[0]
    assert np.allclose(computed(operands(text), "f4", X, Y, Z)[:32], [*first, *(X + first * Z[1])], 1e-5)


@pytest.mark.parametrize(("first", "second"), [("b", "ub"), ("ub", "b"), ("b", "b"), ("ub", "ub")])
def test_dpas_of_bytes(first, second):
    weights, rows = (RANDOM.integers(0, 256, size).astype("u1") for size in (512, 96))
    text = f"""dpas.8x2 (16|M0) r90.0:d null:d r10.0:{first} r20.0:{second}
        dpas.8x1 (16|M0) r92.0:d r90.0:d r10.0:{first} r21.0:{second}"""
    b, a = (
        x.view("i1" if name == "b" else "u1").astype("i4") for x, name in ((weights, first), (rows, second))
    )
    expected = a.reshape(3, 32) @ b.reshape(8, 16, 4).transpose(0, 2, 1).reshape(32, 16)
    expected[2] += expected[0]
    assert np.array_equal(computed(text, "i4", weights, rows)[:48], expected.ravel())


def test_dpas_of_4_bit_floats():
    weights, rows = (RANDOM.integers(0, 256, size).astype("u1") for size in (512, 96))
    text = """dpas.8x2 (16|M0) r90.0:f null:f r10.0:e2m1 r20.0:e2m1
        dpas.8x1 (16|M0) r92.0:f r90.0:f r10.0:e2m1 r21.0:e2m1"""
    values = np.outer([1, -1], [0, 0.5, 1, 1.5, 2, 3, 4, 6]).ravel()
    b, a = (values[np.stack([x & 15, x >> 4], axis=1)] for x in (weights, rows))
    expected = a.reshape(3, 64) @ b.reshape(8, 16, 8).transpose(0, 2, 1).reshape(64, 16)
    expected[2] += expected[0]
    assert np.array_equal(computed(text, "f4", weights, rows)[:48], expected.ravel())


def test_loops_and_branches():
    text = """L1:
        add (1|M0) r90.0<1>:d r90.0<0;1,0>:d 0x1:w
        and (16|M0) (ne)f0.0 null:d r90.0<0;1,0>:d 0x1:w
        (W&f0.0) if (16|M0) L2 L3
        add (1|M0) r90.1<1>:d r90.1<0;1,0>:d 0x1:w
        else (16|M0) L3 L3
        L2:
        add (1|M0) r90.2<1>:d r90.2<0;1,0>:d 0x1:w
        L3:
        endif (16|M0) L4
        L4:
        cmp (1|M0) (lt)f0.0 null:d r90.0<0;1,0>:d 0x7:w
        (W&f0.0) jmpi (1|M0) L1"""
    assert computed(text, "i4")[:3].tolist() == [7, 4, 3]


def test_an_instruction_that_we_lack_is_named():
    with pytest.raises(Unimplemented, match="no instruction cbit"):
        computed(operands("cbit (16|M0) D:ud A:ud"), "u4", A)


def test_shfl_looks_up_a_half_for_each_nibble():
    table, pairs = A.view("u2").reshape(16, 2), B.view("u1")[::4]
    expected = np.stack([table[pairs & 15, 0], table[pairs >> 4, 1]], axis=1)
    text = operands("shfl.idx4 (16|M0) D:ud A:ud r20.0<4;1,0>:ub")
    assert computed(text, "u2", A, B)[:32].tolist() == expected.ravel().tolist()


def test_dnscl_rounds_pairs_of_halves_to_4_bit_floats():
    ties = np.array([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 7], "f2").view("u2")
    bits = np.concatenate(
        [ties - 1, ties, ties + 1, np.array([0, 0.5, 1, 1.5, 2, 4, 6, 6e4], "f2").view("u2")]
    )
    first, second = bits.view("f2"), -bits.view("f2")[::-1]

    text = operands("dnscl.hftoe2m1.mode0.rne (16|M0) D:ud A3:ud B3:ud null:ud")
    got = computed(text, "u1", first, second)[:64].reshape(16, 4)

    for byte, halves in ((0, first), (2, second)):
        codes = halves.astype(float4_e2m1fn).view("u1")
        assert (got[:, byte] == codes[::2] | codes[1::2] << 4).all()
