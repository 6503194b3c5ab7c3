from itertools import product

import pytest

from gpujit.conv.config.from_problem import make_setup
from gpujit.conv.config.normalization import normalize_activations, normalize_layout, normalize_mask
from gpujit.conv.config.overrides import parse_overrides
from gpujit.errors import BadConfig
from gpujit.hw import GPUS
from gpujit.ir.layout import Layout
from harness.corpus import parse_problem

GROUPED = "g2mb2ic32ih3oc32kh3ph1"
FLATTENED = "mb2ic4ih3oc4kh1"


def conv(args):
    return make_setup(parse_problem(f"--conv {args}"), GPUS["xe2"], parse_overrides("")).conv


@pytest.mark.parametrize(
    ("args", "tensor", "before", "after"),
    [
        (GROUPED, "src", "2a3c3d32b", "2a3e3f2b16c"),
        (GROUPED, "src", "2a4b3c3d8b", "2a2b2c3e3f8c"),
        (GROUPED, "wei", "2a16b16c3d3e", "2a16b16c3e3f"),
        (GROUPED, "bia", "32a", "2a16b"),
        (FLATTENED, "dst", "2a4b3c3d", "2a1b4c9f"),
        (FLATTENED, "wei", "4a4b1c1d", "4b4c1f"),
        ("g20mb1ic20iw5oc20kw3pw1", "src", "1a2b5c16b", "1a2b1c5f16b"),  # the padding becomes groups
    ],
)
def test_normalizes(args, tensor, before, after):
    assert str(normalize_layout(Layout.parse(f"{before}:f32"), conv(args), tensor)) == f"{after}:f32"


def test_every_element_stays_where_it_was():
    before = Layout.parse("2a4b3c3d8b:f32")
    after = normalize_layout(before, conv(GROUPED), "src")
    for mb, channel, h, w in product(range(2), range(32), range(3), range(3)):
        group, ic = divmod(channel, 16)
        moved = after.index({"a": mb, "b": group, "c": ic, "e": h, "f": w})
        assert moved == before.index({"a": mb, "b": channel, "c": h, "d": w})


def test_broadcast_channels_are_not_split_into_groups():
    layout = normalize_activations(Layout.parse("2a1b3c3d:f32"), conv(GROUPED), groups=2)
    assert layout.tile == {"a": 2, "b": 1, "c": 1, "e": 3, "f": 3}


def test_refuses_blocks_that_straddle_groups():
    with pytest.raises(BadConfig, match="straddle"):
        normalize_activations(Layout.parse("2a3b3c3d8b:f32"), conv(GROUPED), groups=2)


@pytest.mark.parametrize(
    ("args", "mask", "dims"),
    [(GROUPED, 0b0010, "bc"), (GROUPED, 0b1101, "ef"), (FLATTENED, 0b1000, "f"), (FLATTENED, 0b1111, "bc")],
)
def test_masks_keep_onednns_quirks(args, mask, dims):
    assert "".join(normalize_mask(mask, conv(args))) == dims
