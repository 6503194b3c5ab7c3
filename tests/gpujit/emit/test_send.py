"""Send plans by their text, and by what they mean: every element must reach its place in the layout."""

import random
from itertools import product

import pytest

from gpujit.arith import round_up, round_up_pow2
from gpujit.emit.send import DpasOperand, Hint2d, hint_2d, plan_prefetch, plan_send
from gpujit.errors import BadConfig
from gpujit.hw import GPUS
from gpujit.ir.evaluate import evaluate
from gpujit.ir.expr import TRUE, Load, Var, buffer, eq, offset_of
from gpujit.ir.funcs import MASK, PATTERN, REGS, WHERE, Reorder, SendOp, X, Y
from gpujit.ir.printer import format_func
from gpujit.ir.stmt import statements
from gpujit.ir.types import F16, F32, F64, S8, U32
from gpujit.tensor.tags import tag_layout
from gpujit.tensor.view import PLACEHOLDER, View

MEM, REG = buffer("mem"), buffer("reg")
N, C, W, K = map(Var, "ncwk")
TILE, TAP = Var("tile"), Var("tap")
LOAD, STORE = SendOp.LOAD, SendOp.STORE


def window(type_, tag, tile, sizes=(32, 64, 20), pad=0, stride=1, backward=False):
    """Tile number TILE along w, at kernel tap TAP, of a convolution's `ncw` source."""
    mask = (PLACEHOLDER >= 0) & (sizes[2] > PLACEHOLDER) if pad else None
    position = W * stride - pad + K
    if backward:
        position, mask = (
            (W - K + pad) // stride,
            (TRUE if mask is None else mask) & eq((W - K + pad) % stride, 0),
        )
    view = View.create({N: 1, C: 1, W: 1, K: 1}, [N, C, (position, mask)], tag_layout(type_, sizes, tag))
    return view.sub(dict(zip("abc", tile, strict=True)), {"c": TILE * tile[2], "d": TAP})


def names(plan):
    return [format_func(call.func)[0] for call in statements(plan.stmt(MEM, REG))]


def lanes(value):
    return value if isinstance(value, tuple) else (value,)


def moved_bytes(call, values, grf_size):
    """(byte of the payload, byte of memory) for all that the message's mask lets through."""
    send, where = call.func, lanes(evaluate(call.args[WHERE], values))
    mask = (True,) if call.args[MASK] is None else lanes(evaluate(call.args[MASK], values))
    size = send.type.size
    if send.is_block:
        yield from ((i, where[0] + i) for i in range(size) if mask[i // 4 % len(mask)])
    elif send.is_scattered:
        for slot, i in product(range(send.slots), range(size)):
            if mask[slot % len(mask)] and send.slot_mask >> slot & 1:
                yield slot * send.slot_stride + i, where[slot] + i
    elif mask[0]:
        block = send.block_2d
        width, height, pitch = (extent.value for extent in block.surface)
        packed, row = 4 // size if block.vnni else 1, round_up_pow2(block.width)
        for count, y, x in product(range(block.count), range(block.height), range(block.width)):
            index = (y // packed * row + x) * packed + y % packed
            if block.transpose:
                index = x * round_up_pow2(block.height) + y
            reg = count * send.payload_size(grf_size) // block.count + index * size
            x += evaluate(call.args[X], values) + count * block.width
            y += evaluate(call.args[Y], values)
            if 0 <= x < width and 0 <= y < height:
                yield from ((reg + i, where[0] + (y * pitch + x) * size + i) for i in range(size))


def actual_mapping(plan, values):
    """Byte of memory for each byte of the unsplit register buffer."""
    mapping, reorders = {}, []
    for subtile in range(plan.split_factor):
        for call in statements(plan.stmt(MEM, REG, subtile)):
            if isinstance(call.func, Reorder):
                reorders.append(call.func)
                continue
            base = subtile * plan.reg_buf_size + offset_of(call.args[REGS])
            assert offset_of(call.args[REGS]) < plan.reg_buf_size
            for reg, address in moved_bytes(call, values, plan.access.gpu.grf_size):
                assert base + reg not in mapping
                mapping[base + reg] = address
    for reorder in reorders:
        payload, final = (reorder.src, reorder.dst)[:: 1 if plan.access.op is LOAD else -1]
        places = {payload.byte_index(at): final.byte_index(at) for at in payload.tile_starts({})}
        mapping = {places[reg]: address for reg, address in mapping.items()}
    return mapping


def expected_mapping(plan, values):
    view, mapping = plan.access.view, {}
    start = {dim: evaluate(value, values) for dim, value in view.vstart.items()}
    for at in plan.reg_layout.tile_starts({}):
        point = {var: start[dim] + at.get(dim, 0) for dim, var in zip(view.vdims, view.vvars, strict=True)}
        coord = {dim: evaluate(tdim.expr, point) for dim, tdim in zip("abc", view.tdims, strict=True)}
        masks = [(t.mask, coord[dim]) for dim, t in zip("abc", view.tdims, strict=True) if t.mask is not None]
        if all(evaluate(mask, {**point, PLACEHOLDER: position}) for mask, position in masks):
            reg, address = plan.reg_layout.byte_index(at), view.tlayout.byte_index(coord)
            mapping |= {reg + i: address + i for i in range(view.type.size)}
    return mapping


def assert_moves_the_view(plan):
    assert plan.reg_layout.elems() == plan.access.view.elems
    for tile, tap in ((0, 0), (1, 1)):
        assert actual_mapping(plan, {TILE: tile, TAP: tap}) == expected_mapping(plan, {TILE: tile, TAP: tap})


KINDS = {
    "one block": ("xehpc", window(F32, "aBc16b", (1, 16, 8)), LOAD, ["load.owordx32"]),
    "block and tail": ("xehpc", window(F16, "acb", (1, 48, 1)), LOAD, ["load.owordx4", "load.owordx2"]),
    "hwords before xehpc": ("xehpg", window(F32, "acb", (1, 64, 1)), STORE, ["store.hwordx8"]),
    "a block to a mask": ("xe2", window(F32, "aBc16b", (1, 16, 2), pad=1), LOAD, ["load.owordx4"] * 2),
    "paired blocks": ("xehpg", window(F16, "aBc16b", (1, 16, 4), pad=1), LOAD, ["load.owordx4"] * 2),
    "dwords": ("xehpc", window(F32, "abc", (1, 48, 1)), LOAD, ["load.u32x32", "load.u32x16"]),
    "a slot mask": ("xehpg", window(F16, "abc", (1, 5, 1)), STORE, ["store.bytex2x8"]),
    "byte pairs": ("xe3", window(S8, "acb", (1, 2, 8)), LOAD, ["load.u16x8", "reorder"]),
    "no dangling qwords": ("xelp", window(F32, "acb", (1, 2, 3)), STORE, ["store.bytex4x8"]),
    "atomics": ("xehpg", window(F32, "acb", (1, 16, 1)), SendOp.ATOMIC_FADD, ["atomic_fadd.dwordx8"] * 2),
    "strided blocks": ("xehpc", window(F32, "acb", (1, 16, 2), pad=1, stride=2, backward=True), LOAD, None),
    "strided words": ("xelp", window(F16, "abc", (1, 4, 3), pad=1, stride=2, backward=True), LOAD, None),
}


@pytest.mark.parametrize(("gpu", "view", "op", "expected"), KINDS.values(), ids=list(KINDS))
def test_kinds_of_message(gpu, view, op, expected):
    plan = plan_send(GPUS[gpu], view, op)
    if expected:
        assert [name.partition("[")[0] for name in names(plan)] == expected
    assert_moves_the_view(plan)


SRC1_K_OUTER, SRC1_K_INNER = DpasOperand(True, 16, "c"), DpasOperand(True, 16, "b")
BLOCKS_2D = {
    "plain": (window(F16, "acb", (1, 32, 8), pad=1), None, ["load_2d.f16.1x8x32"]),
    "side by side": (window(F16, "acb", (1, 32, 8)), DpasOperand(False, 16, "b"), ["load_2d.f16.2x8x16"]),
    "vnni": (window(F16, "acb", (1, 16, 16), (2, 64, 40)), SRC1_K_OUTER, ["load_2d.f16.1x16x16.v"]),
    "transposed": (window(F32, "acb", (1, 8, 16), (2, 64, 40)), SRC1_K_INNER, ["load_2d.f32.1x16x8.t"]),
    "repeated": (window(F32, "acb", (2, 32, 4)), None, ["load_2d.f32.1x4x16"] * 4),
    "strided rows": (window(F32, "acb", (1, 16, 4), pad=1, stride=2), None, ["load_2d.f32.1x4x16"]),
    "unfixed strides": (
        window(F16, "cab", (8, 32, 2), pad=1, stride=2, backward=True),
        None,
        ["load_2d.u16.1x8x32"] * 2,
    ),
}


@pytest.mark.parametrize(("view", "dpas", "expected"), BLOCKS_2D.values(), ids=list(BLOCKS_2D))
def test_2d_messages(view, dpas, expected):
    plan = plan_send(GPUS["xe2"], view, LOAD, hint=hint_2d(GPUS["xe2"], view, LOAD, dpas))
    assert names(plan) == expected
    assert plan.is_2d and plan.hint
    assert_moves_the_view(plan)


@pytest.mark.parametrize("channels", [16, 36], ids=["narrow surface", "unaligned pitch"])
def test_an_illegal_surface_falls_back(channels):
    view = window(F16, "acb", (1, 4, 8), (2, channels, 16))
    plan = plan_send(GPUS["xe2"], view, LOAD, hint=Hint2d(4, 8))
    assert not plan.is_2d and plan.hint is None
    assert_moves_the_view(plan)


def test_no_hint_without_hardware_or_for_wide_types():
    assert hint_2d(GPUS["xehpc"], window(F32, "acb", (1, 16, 4)), LOAD) == Hint2d(16, 4)
    assert hint_2d(GPUS["xehpg"], window(F32, "acb", (1, 16, 4)), LOAD) is None
    assert hint_2d(GPUS["xehpc"], window(F64, "acb", (1, 16, 4)), LOAD) is None


def test_narrow_vnni_rows_are_read_two_at_a_time():
    view = window(F16, "ABc16a16b", (16, 16, 1))
    hint = hint_2d(GPUS["xehpc"], view, LOAD, DpasOperand(True, 16, "a"))
    assert hint.vnni_permute_factor == 2
    assert names(plan_send(GPUS["xehpc"], view, LOAD, hint=hint)) == ["load_2d.f16.2x8x16.v"]


@pytest.mark.parametrize("seed", range(150))
def test_random_views(seed):
    choose = random.Random(seed).choice
    gpu, op = GPUS[choose(list(GPUS))], choose([LOAD, LOAD, STORE])
    tile = choose([1, 1, 2, 4]), choose([1, 2, 8, 16, 32]), choose([1, 2, 3, 4, 7])
    stride = choose([1, 1, 2])
    view = window(
        choose([S8, F16, F32, F64]),
        choose(["abc", "acb", "aBc16b", "aBc4b", "ABc8a16b"]),
        tile,
        sizes=(32, choose([32, 48, 64]), choose([30, 32])),
        pad=choose([0, 1, 2]),
        stride=stride,
        backward=stride > 1 and choose([False, True]),
    )
    plan = plan_send(gpu, view, op, hint=choose([None, hint_2d(gpu, view, op)]))
    assert_moves_the_view(plan)
    if plan.can_split(2):
        assert_moves_the_view(plan.split(2))


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("tile", [(1, 64, 1), (4, 16, 1)], ids=["within a block", "between blocks"])
def test_subtiles_share_a_smaller_buffer(tile, backward):
    whole = plan_send(GPUS["xehpg"], window(F32, "acb", tile, stride=2, backward=backward), LOAD)
    assert whole.can_split(2) is not (backward and tile[0] == 1)  # a listed message is never cut
    if whole.can_split(2):
        assert (whole.reg_buf_size, whole.split(2).reg_buf_size) == (256, 128)
        assert_moves_the_view(whole.split(2))


def test_scattered_messages_are_neither_split_nor_prefetched():
    view = window(F32, "abc", (1, 64, 1))
    with pytest.raises(BadConfig, match="cannot be split in 2"):
        plan_send(GPUS["xe2"], view, LOAD).split(2)
    assert plan_prefetch(GPUS["xe2"], view) is None
    assert plan_prefetch(GPUS["xe2"], window(F32, "acb", (1, 64, 1))).reg_buf_size == 0


def test_register_estimate():
    plan = plan_send(GPUS["xehpc"], window(F32, "abc", (1, 48, 1)), LOAD)
    assert plan.reg_buf_size == round_up(48 * 4, 64)
    assert plan.estimate_regs() == 3 + 4 + 2
    assert plan.estimate_regs(reuse_headers=True) == 3 + 4
    assert plan.estimate_regs(with_buffer=False) == 4 + 2
    assert plan.estimate_regs(with_headers=False) == 3


def test_a_fill_pattern_reaches_the_message():
    pattern = Load(U32, buffer("zp"))
    plan = plan_send(GPUS["xe2"], window(S8, "acb", (1, 64, 1), pad=1), LOAD)
    assert plan.stmt(MEM, REG, pattern=pattern).args[PATTERN] is pattern


def test_text_of_a_plan():
    plan = plan_send(GPUS["xe2"], window(F32, "acb", (1, 16, 2), pad=1), LOAD)
    assert plan.describe("a_load").split("\n") == [
        "a_load:",
        "  base = (((tile * 512) + (tap * 256)) + -256)",
        "  layout = 2c16b:f32 (size = 128)",
        "  mask#2",
        "    base = (((tile * 2) + tap) + -1)",
        "    block = 1",
        "    0 <= x < 20",
        "  send.b64([0])",
        "    mask_base: [[0]]",
        "     #0 mem[0] reg[0] mask: [0]",
        "     #1 mem[256] reg[64] mask: [1]",
    ]
