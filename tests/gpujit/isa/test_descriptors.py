"""Messages of each generation. The descriptors are from oneDNN's kernels, or nGEN's formats."""

import pytest

from gpujit.errors import Unimplemented
from gpujit.hw import Arch
from gpujit.isa.message import Action, Shape, Space
from gpujit.isa.syntax import parse_instruction

CASES = [
    (
        Arch.XELP,
        "send.dc0 (16|M0) null r25 r47 0x100 0x20a04fe",
        {"action": Action.STORE, "space": Space.SLM, "count": 32, "scale": 16, "address_at": 8},
    ),
    (
        Arch.XELP,
        "send.dc1 (16|M0) r39 r45 null 0x0 0x24d04ff",
        {"action": Action.LOAD, "shape": Shape.LEGACY_BLOCK, "count": 32, "alignment": 16},
    ),
    (
        Arch.XELP,
        "send.dc1 (8|M0) r23 r29 r23 0x80 0x414aeff",
        {"atomic": "cmpxchg", "element_bytes": 4, "stride": 32, "data_registers": 2},
    ),
    (
        Arch.XEHPG,
        "send.ugm (1|M0) r1 r127 null:0 0xff000000 0x6228d500",
        {"space": Space.INDIRECT, "shape": Shape.BLOCK, "count": 16, "address_bytes": 4},
    ),
    (
        Arch.XE2,
        "send.ugm (32|M0) r59 r81 null:0 0x0 0x8200980",
        {"shape": Shape.SCATTERED, "element_bytes": 1, "slot_bytes": 4, "stride": 128},
    ),
    (
        Arch.XE2,
        "send.ugm (1|M0) null r8 null:0 0xffff0000 0x208c780",
        {"action": Action.PREFETCH, "offset": -16},
    ),
    (
        Arch.XE2,
        "send.ugm (1|M0) r6 r41 null:0 0xffc02000 0x2800283",
        {"shape": Shape.BLOCK_2D, "vnni": True, "element_bytes": 2, "x_offset": 2, "y_offset": -1},
    ),
    (Arch.XE2, "send.gtwy (1|M0) null r3 null:0 0x0 0x2000004", {"action": Action.BARRIER}),
    (Arch.XE3P, "sendgx.slm (1|M0) null r0 null 0x1f", {"action": Action.FENCE, "space": Space.SLM}),
    (
        Arch.XE3P,
        "sendgx.ugm (1|M0) r3 r127 null s0.16 0x2091680",
        {"count": 16, "offset": 32, "base_at": 16, "address_bytes": 4, "result_registers": 1},
    ),
    (
        Arch.XE3P,
        "sendgx.ugm (32|M0) null r36-r39 r74-r75 0x9013",
        {"atomic": "fadd", "address_registers": 4, "data_registers": 2, "address_bytes": 8},
    ),
]


@pytest.mark.parametrize(("arch", "text", "expected"), CASES, ids=[text for _, text, _ in CASES])
def test_meaning(arch, text, expected):
    message = parse_instruction(text, arch).message
    assert {name: getattr(message, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("send.ugm (16|M0) r1 r2 null:0 0x3000000 0x62100500", "a surface"),
        ("send.ugm (16|M0) null r2 r4:1 0x0 0x4000598", "operation 0x18"),
        ("send.smpl (16|M0) r1 r2 null:0 0x0 0x2100000", "send.smpl"),
        ("send.ugm (16|M0) r1 r2 null:0 a0.2 0x2100500", "in a register"),
    ],
)
def test_what_we_lack_is_named(text, name):
    with pytest.raises(Unimplemented, match=name):
        parse_instruction(text, Arch.XE2)
