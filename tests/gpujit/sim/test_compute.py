"""Expressions and compute calls against plain NumPy statements of them, on seeded random operands."""

import math
import operator

import numpy as np
import pytest

from tests.support.simulate import dtype, in_registers

SEEDS = range(4)


def draw(random, kind, *shape):
    """Integers of the whole range, or floats so small and whole that every sum is exact."""
    if dtype(kind).kind in "iu":
        limits = np.iinfo(dtype(kind))
        return random.integers(limits.min, limits.max, shape, dtype(kind), endpoint=True)
    return random.integers(-7, 8, shape).astype(dtype(kind))


def wide(values):
    return values.astype(np.int64 if values.dtype.kind in "iu" else np.float64)


def result(text, expected, **arguments):
    return in_registers(text, expected.nbytes, **arguments).view(expected.dtype).reshape(expected.shape)


def typed(kind, lanes):
    return kind if lanes == 1 else f"{kind}x{lanes}"


INT_OPS = {
    **{"(A + B)": operator.add, "(A - B)": operator.sub, "(A * B)": operator.mul, "(A && B)": operator.and_},
    **{"(A || B)": operator.or_, "(A ^ B)": operator.xor, "min(A, B)": np.minimum, "max(A, B)": np.maximum},
    "mad(A, B, A)": lambda a, b: a + b * a,
    "add3(A, B, A)": lambda a, b: a + b + a,
    "((A < B) ? A : -B)": lambda a, b: np.where(a < b, a, -b),
    "((A >= B) ? A : B)": lambda a, b: np.where(a >= b, a, b),
}
FLOAT_OPS = {
    **{text: op for text, op in INT_OPS.items() if not set(text) & set("&|^")},
    "(A / B)": operator.truediv,
    "(A prelu B)": lambda a, b: np.where(a > 0, a, a * b),
}


@pytest.mark.parametrize("lanes", [1, 3, 16, 32])
@pytest.mark.parametrize("kind", ["s32", "u32", "s64", "f32", "f64", "f16", "bf16"])
def test_arithmetic(kind, lanes):
    random, type_ = np.random.default_rng(lanes), typed(kind, lanes)
    for text, op in (INT_OPS if kind[0] in "su" else FLOAT_OPS).items():
        a, b = draw(random, kind, lanes), draw(random, kind, lanes)
        b[b == 0] = 3
        value = text.replace("A", f"a.{type_}(0)").replace("B", f"b.{type_}(0)")
        expected = op(a, b).astype(a.dtype)
        assert np.array_equal(result(f"c.{type_}(0) = {value}", expected, a=a, b=b), expected), text


@pytest.mark.parametrize("divisor", [1, 2, 7, 64, 1000])
def test_division_rounds_down(divisor):
    a = draw(np.random.default_rng(divisor), "s32", 16)
    text = f"""c.s32x16(0) = (a.s32x16(0) / bcast16({divisor}))
        c.s32x16(1) = (a.s32x16(0) % bcast16(b.s32(0)))
        c.s32(32) = idiv(a.s32(1), b.s32(0), 0)
        c.s32(33) = imod(a.s32(1), {divisor}, 0)"""
    expected = np.concatenate([a // divisor, a % divisor, a[1:2] // divisor, a[1:2] % divisor])
    assert np.array_equal(result(text, expected, a=a, b=np.int32(divisor)), expected)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("fill", [False, True])
def test_masked_store_through_packed_bits(seed, fill):
    random = np.random.default_rng(seed)
    a, c = draw(random, "s16", 16), draw(random, "s16", 32)
    text = f"""m.u16 = u16((a.s16x16(0) > bcast16(0)))
        c[0].s16x16<4> = a.s16x16(0), mask = -boolx16(m){" [FILL]" * fill}"""
    expected = c.copy()
    expected[::2] = np.where(a <= 0, a, 0 if fill else c[::2])
    assert np.array_equal(result(text, expected, a=a, c=c), expected)


@pytest.mark.parametrize("shift", [-3, 3])
def test_a_store_reads_its_operands_before_it_writes(shift):
    c = np.arange(48, dtype=np.float32)
    expected = c.copy()
    expected[8:40] = 2 * c[8 + shift : 40 + shift]
    source = f"c.f32x32(0)@{{off={4 * (8 + shift)}}}"
    assert np.array_equal(result(f"c.f32x32(0)@{{off=32}} = ({source} + {source})", c, c=c), expected)


MADS = [
    *[("f32", "f32", "f32", 0, 1), ("f32", "f32", "f32", 1, 1), ("f32", "bf16", "f32", 1, 1)],
    *[("f64", "f64", "f64", 0, 1), ("s32", "s16", "s16", 2, 2), ("s32", "s32", "s16", 1, 0)],
    *[("s32", "s32", "s16", 0, 2), ("f16", "f16", "f16", 1, 0), ("f32", "f32", "f32", 0, 0)],
]


@pytest.mark.parametrize("simd", [4, 8, 16, 32])
@pytest.mark.parametrize(("dst", "src1", "src2", "stride1", "stride2"), MADS)
@pytest.mark.parametrize("regular", [True, False])
def test_a_run_of_mads_equals_one_after_another(dst, src1, src2, stride1, stride2, simd, regular):
    random = np.random.default_rng(simd)
    a, b, c = draw(random, src1, 160), draw(random, src2, 160), draw(random, dst, 6 * simd)
    expected, lanes, text = c.copy(), np.arange(simd), ""
    for step in range(24):
        if regular:
            to, i, j = step % 6 * simd, 2 * step, step // 6 * 8
            start = to if step > 2 else None
        else:
            to, start, i, j = (int(n) for n in random.integers(0, [5 * simd, 5 * simd, 64, 64]))
            start = to if step % 3 else start
        products = wide(a[i + lanes * stride1]) * wide(b[j + lanes * stride2])
        expected[to + lanes] = (products + (0 if start is None else wide(expected[start + lanes]))).astype(
            c.dtype
        )
        acc = "0" if start is None else f"c[{start * c.itemsize}]"
        text += f"madx{simd}(c[{to * c.itemsize}], {acc}, a[{i * a.itemsize}], b[{j * b.itemsize}])"
        text += f"@{{dst={dst} src1={src1} src2={src2} strides={stride1},{stride2}}}\n"
    assert np.array_equal(result(text, c, a=a, b=b, c=c), expected)


@pytest.mark.parametrize(("kind", "simd"), [("f32", 8), ("f32", 32), ("s32", 16), ("f64", 8)])
@pytest.mark.parametrize("rows", [8, 21])
def test_a_tile_of_mads_is_a_matrix_product(kind, simd, rows):
    random = np.random.default_rng(rows)
    a, b, c = draw(random, kind, rows, 3), draw(random, kind, 3, simd), draw(random, kind, rows, simd)
    text = "".join(
        f"madx{simd}(c[{m * c[0].nbytes}], c[{m * c[0].nbytes}], a[{(3 * m + k) * a.itemsize}], "
        f"b[{k * b[0].nbytes}])@{{dst={kind} src1={kind} src2={kind} strides=0,1}}\n"
        for k in range(3)
        for m in range(rows)
    )
    assert np.array_equal(result(text, c, a=a, b=b, c=c), c + a @ b)


def test_an_f16_accumulator_rounds_as_f16():
    one, c = np.ones(16, np.float16), np.full(16, 2048, np.float16)
    text = "madx16(c, c, a, a)@{dst=f16 src1=f16 src2=f16 strides=1,1}\n" * 4
    assert np.array_equal(result(text, c, a=one, c=c), c)


DPAS_TYPES = [("s32", x, y) for x in ("s8", "u8") for y in ("s8", "u8")]
DPAS_TYPES += [("f32", x, x) for x in ("f16", "bf16", "tf32", "bf8")] + [("f32", "hf8", "bf8")]


@pytest.mark.parametrize(("simd", "rows"), [(8, 3), (8, 7), (16, 1), (16, 6), (32, 5)])
@pytest.mark.parametrize(("dst", "src1", "src2"), DPAS_TYPES)
def test_dpas(dst, src1, src2, simd, rows):
    random, packed = np.random.default_rng(simd), 4 // dtype(src1).itemsize
    a, b = draw(random, src1, 2, 8, simd, packed), draw(random, src2, 2, 8, 8, packed)
    c = draw(random, dst, 2, 8, simd)
    facts = f"@{{dst={dst} src1={src1} src2={src2}}}\n"
    text = f"dpas8x{rows}.x{simd}(c, c, a, b){facts}"
    text += f"dpas8x8.x{simd}(c[{c[0].nbytes}], 0, a[{a[0].nbytes}], b[256]){facts}"
    products = np.einsum("irdp,idnp->irn", wide(b), wide(a))
    expected = c.copy()
    expected[0, :rows], expected[1] = (wide(c[0]) + products[0])[:rows].astype(c.dtype), products[1]
    assert np.array_equal(result(text, c, a=a, b=b, c=c), expected)


@pytest.mark.parametrize(("src1", "src2"), [("s32", "s32"), ("s32", "u32"), ("u32", "s32"), ("u32", "u32")])
def test_dp4a(src1, src2):
    random = np.random.default_rng(0)
    a, b, c = draw(random, src1[0] + "8", 16, 4), draw(random, src2[0] + "8", 2, 4), draw(random, "s32", 16)
    text = f"dp4a.x16(c, c, a, b[4])@{{dst=s32 src1={src1} src2={src2}}}"
    assert np.array_equal(result(text, c, a=a, b=b, c=c), (c + wide(a) @ wide(b[1])).astype(np.int32))


@pytest.mark.parametrize("rows", [2, 4, 8])
def test_dpasw_shares_src2_and_writes_physical_registers(rows):
    random = np.random.default_rng(rows)
    a, b, c = (
        draw(random, "s8", 4, 8, 8, 4),
        draw(random, "u8", 4, rows // 2, 8, 4),
        draw(random, "s32", 4, 8, 8),
    )
    text = f"dpasw8x{rows}.x8(c, c, a, b)@{{dst=s32 src1=s8 src2=u8}}"
    got = in_registers(text, 256, threads=4, gpu="xehpg", permute="permute=0:1,1:7,7:0", a=a, b=b, c=c)
    shared = np.repeat(b.reshape(2, rows, 8, 4), 2, axis=0)
    expected = wide(c)
    expected[:, [7, 0, 2, 3, 4, 5, 6, 1][:rows]] += np.einsum("trdp,tdnp->trn", wide(shared), wide(a))
    assert np.array_equal(got.view(np.int32), expected.astype(np.int32).ravel())


def random_layout(random, blocks, kind):
    """Its text, its strides, and the offset of each element by coordinate."""
    order, strides, stride = random.permutation(len(blocks)), {}, int(random.integers(1, 3))
    # The blocks of one dimension keep their order, innermost first.
    placed = [
        [b for b in blocks if b[0] == blocks[i][0]][sum(blocks[j][0] == blocks[i][0] for j in order[:n])]
        for n, i in enumerate(order)
    ]
    for block in placed:
        strides[block], stride = stride, stride * block[1] + int(random.integers(2))
    offset = int(random.integers(8))
    text = "".join(f"{size}{dim}*" for dim, size in placed[::-1]) + f":{kind} offset: {offset}"
    grids = np.indices([size for _, size in blocks])
    offsets = offset + sum(grid * strides[block] for grid, block in zip(grids, blocks, strict=True))
    return text, ",".join(str(strides[block]) for block in placed[::-1]), offsets


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    ("call", "src", "dst"),
    [("reorder", "s8", "s8"), ("reorder", "bf16", "f32"), ("reduce", "f16", "f32"), ("reduce", "s32", "s32")],
)
def test_reorder_and_reduce_go_by_coordinate(call, src, dst, seed):
    random, blocks = np.random.default_rng(seed), [("a", 4), ("a", 2), ("b", 3 + seed % 4)]
    src_text, src_strides, reads = random_layout(random, blocks, src)
    dst_text, dst_strides, writes = random_layout(random, blocks[: 2 if call == "reduce" else 3], dst)
    a, c = draw(random, src, 256), draw(random, dst, 256)
    expected = c.copy()
    expected[writes] = (
        wide(c[writes]) + wide(a[reads]).sum(axis=-1) if call == "reduce" else a[reads]
    ).astype(c.dtype)
    text = f"{call}[{src_text}, {dst_text}](c, a)@{{src_strides={src_strides} dst_strides={dst_strides}}}"
    assert np.array_equal(result(text, c, a=a, c=c), expected)


ALPHA, BETA = 0.25, 1.5
ELTWISE = {
    "relu": lambda x: np.where(x > 0, x, ALPHA * x),
    "linear": lambda x: ALPHA * x + BETA,
    "clip": lambda x: np.clip(x, ALPHA, BETA),
    "elu": lambda x: np.where(x > 0, x, ALPHA * (np.exp(x) - 1)),
    "soft_relu": lambda x: np.logaddexp(0, ALPHA * x) / ALPHA,
    "logistic": lambda x: (1 + np.tanh(x / 2)) / 2,
    "swish": lambda x: x * (1 + np.tanh(ALPHA * x / 2)) / 2,
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
    "gelu_erf": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / np.sqrt(2))),
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "hardsigmoid": lambda x: np.clip(ALPHA * x + BETA, 0, 1),
    "hardswish": lambda x: x * np.clip(ALPHA * x + BETA, 0, 1),
    "pow": lambda x: ALPHA * x**BETA,
    **{name: getattr(np, name) for name in ("abs", "square", "sqrt", "tanh", "exp", "log", "round")},
}


@pytest.mark.parametrize("alg", ELTWISE)
def test_eltwise(alg):
    c = np.linspace(-8, 7.5, 32, dtype=np.float32)
    expected = wide(c)
    with np.errstate(all="ignore"):
        expected[:27] = 2 * ELTWISE[alg](expected[:27])
    got = result(f"{alg}(27, c)@{{scale=2 alpha={ALPHA} beta={BETA}}}", c, c=c)
    np.testing.assert_allclose(got, expected, rtol=1e-6, atol=1e-12)


def test_relu_keeps_nan_and_clears_minus_infinity():
    c = np.resize(np.array([np.nan, -np.nan, -np.inf, np.inf, -1, 0, 2], "f4"), 96)
    expected = np.concatenate([np.where(c <= 0, 0, c)[:77], c[77:]])
    np.testing.assert_array_equal(result("relu(77, c)@{scale=1 alpha=0 beta=0}", c, c=c), expected)


def test_loops_and_branches():
    text = """zero_out(c, 8)
        for (i = 1; i < a.s32(0); i += 3) {
          if (bcast8(((i % 2) == 0))) {
            c.s32(0) = (c.s32(0) + i)
          } else {
            c.s32(0) = (c.s32(0) * 2)
          }
        }
        while ((c.s32(1) < c.s32(0))) {
          c.s32(1) = (c.s32(1) + 7)
        }"""
    total = 0
    for i in range(1, 20, 3):
        total = total * 2 if i % 2 else total + i
    expected = np.array([total, -(-total // 7) * 7], np.int32)
    assert np.array_equal(result(text, expected, a=np.int32(20), c=np.ones(16, np.int32)), expected)
