import pytest

from gpujit.conv.config.fields import BwdDOptimize, Fma, Pipeline, Prefetch, Slm, Subtiles
from gpujit.conv.config.overrides import parse_overrides
from gpujit.errors import BadConfig


@pytest.mark.parametrize(
    ("text", "field", "value"),
    [
        ("i=ic16oc32", "iter", {"ic": 16, "oc": 32}),
        ("T=oc2 T=x", "tg", {}),
        ("l=ic2 P=u l=kh3", "loop", {"kh": 3}),
        ("cuts=2", "loop", None),
        ("P=", "pipeline", Pipeline()),
        ("P=ru", "pipeline", Pipeline(unroll=True, reuse_headers=True)),
        ("s=x3.g2.v1", "slm", Slm(3, 2, True, True, 1)),
        ("s=b.x1.g1", "slm", Slm(1, 1, False, True)),
        ("s=x0", "slm", Slm()),
        ("s=a.x0", "slm", Slm(a=True)),
        ("p=x2.a", "prefetch", Prefetch(2, True, False)),
        ("S=b4", "subtiles", Subtiles(1, 4)),
        ("fma=dp4a", "fma", Fma.DP4A),
        ("pad-slm=0", "pad_slm", False),
        ("bwd-d-optimize=none", "bwd_d_optimize", BwdDOptimize.NONE),
        ("walk-order=,ow4g2,", "walk_order", ((), (("ow", 4), ("g", 2)), ())),
        ("src=aBx16b.abx dst=axb", "tags", {"src": ("aBx16b", "abx"), "dst": ("axb", "axb")}),
    ],
)
def test_reads(text, field, value):
    assert getattr(parse_overrides(text), field) == value


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("unroll", "key=value"),
        ("tile=2", "unknown key"),
        ("i=ic0", "positive sizes"),
        ("i=ic16oc", "positive sizes"),
        ("regs=64", "128, 256"),
        ("fma=add", "mad, dp4a"),
        ("P=x", "reuse headers"),
        ("s=x4.g1", "at most 3"),
        ("s=x2", "g1 or g2"),
        ("p=a", "number of buffers"),
        ("S=a2b2", "A or of B"),
        ("walk-order=a1,b1,c1,d1", "three axes"),
    ],
)
def test_names_the_word_and_the_cause(text, cause):
    with pytest.raises(BadConfig, match=f"cfg '{text}': .*{cause}"):
        parse_overrides(f"l=x {text}")
