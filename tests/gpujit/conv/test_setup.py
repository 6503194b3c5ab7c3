import pytest

from gpujit.conv.arguments import zero_point_table
from gpujit.conv.config.fields import BwdDOptimize, Fma
from gpujit.conv.config.from_problem import make_setup
from gpujit.conv.config.overrides import parse_overrides
from gpujit.errors import BadConfig, Declined
from gpujit.hw import GPUS
from gpujit.problem import Axis
from harness.corpus import parse_problem
from tests.support.shared import index_rows, needs_shared


def set_up(args, gpu="xehpc", cfg=""):
    return make_setup(parse_problem(f"--conv {args}"), GPUS[gpu], parse_overrides(cfg))


@pytest.mark.parametrize(
    ("args", "width", "dhw_map"),
    [
        ("mb2ic16ih7oc16kh1", 49, (2, 2, 2)),
        ("--attr-post-ops=add:f32:per_oc mb2ic16ih7oc16kh1", 49, (2, 2, 2)),
        ("--attr-post-ops=add:f32:per_tensor mb2ic16ih7oc16kh1", 7, (1, 1, 2)),
        ("--strides=2000x100x10x1:: mb2ic16ih7oc16kh1", 7, (1, 1, 2)),
        ("mb2ic16id9ih1iw1oc16kd3kh1kw1pd1", 9, (2, 2, 2)),
        ("mb2ic16id9ih1iw5oc16kd3kh1kw1pd1", 5, (1, 2, 2)),
    ],
)
def test_folds_spatial_axes(args, width, dhw_map):
    conv = set_up(args).conv
    assert (conv.d, conv.w.input, conv.dhw_map) == (Axis(), width, dhw_map)


@pytest.mark.parametrize(
    ("gpu", "args", "fma", "simd"),
    [
        ("xelp", "--dt=u8:s8:u8 ic32ih7oc32kh3", Fma.DP4A, 8),
        ("xelp", "--dt=f16 ic32ih7oc32kh3", Fma.MAD, 16),
        ("xehpg", "--dt=bf16 ic32ih7oc32kh3", Fma.DPASW, 8),
        ("xehpg", "--attr-fpmath=tf32 ic32ih7oc32kh3", Fma.MAD, 16),
        ("xe2", "--attr-fpmath=tf32 ic32ih7oc32kh3", Fma.DPAS, 16),
        ("xe2", "--dt=f16 g32ic32ih7oc32kh3", Fma.MAD, 32),
        ("xe3", "--dt=f64 ic32ih7oc32kh3", Fma.MAD, 16),
    ],
)
def test_picks_the_instruction(gpu, args, fma, simd):
    setup = set_up(args, gpu)
    assert (setup.fma, setup.simd) == (fma, simd)


@pytest.mark.parametrize(
    ("args", "tags"),
    [
        ("--dt=f16 mb32ic64ih7oc64kh3", "ABx32a16b ABx8b16a2b ABx32a16b"),
        ("--dt=f16 --stag=axb mb32ic64ih7oc64kh3", "axb xba axb"),
        ("--dt=f16 mb2ic3ih7oc64kh3", "aBx4b AxB16a2b aBx16b"),
        ("--dt=f16 --dir=BWD_D g2mb2ic64ih7oc64kh3", "aBx16b aBCx8b16c2b aBx16b"),
        ("--strides=2000x100x10x1:: mb2ic16ih7oc16kh3", "user ABx16b16a aBx16b"),
    ],
)
def test_picks_compute_tags(args, tags):
    setup = set_up(args)
    assert f"{setup.src.compute_tag} {setup.wei.compute_tag} {setup.dst.compute_tag}" == tags


def test_narrow_weight_gradients_are_summed_in_f32_and_reordered():
    wei = set_up("--dir=BWD_W --dt=bf16 mb2ic32ih7oc32kh3").wei
    assert (str(wei.compute.type), str(wei.user.type), wei.needs_reorder) == ("f32", "bf16", True)


def test_swaps_operands_when_rows_of_nchw_load_as_blocks():
    args = "--stag=abx --dtag=abx mb2ic32ih16oc32kh1"
    assert set_up(args).conv.operands == ("wei", "src", "dst")
    assert set_up(args, "xehpg").conv.operands == ("src", "wei", "dst")


@pytest.mark.parametrize(
    ("shape", "kind"),
    [("mb16ih8sh2", "skip_strided_dhw"), ("mb2ih8sh2", "skip_strided_dh"), ("mb16ih8sh2dh1", "none")],
)
def test_strided_backward_data_skips_iterations(shape, kind):
    assert set_up(f"--dir=BWD_D {shape}ic16oc16kh3").bwd_d_optimize is BwdDOptimize(kind)


def test_zero_point_compensation_is_precomputed_in_two_ways():
    args = "--dt=u8:s8:s8 --attr-zero-points=src:{} mb{}ic32iw12oc32kw5pw2"
    in_weights = zero_point_table(set_up(args.format("common:2", 2)))
    assert (str(in_weights.layout), in_weights.bytes_after_weights) == ("1a2b5c16b:f32", 4 * 32 * 5 + 4096)
    assert zero_point_table(set_up(args.format("per_dim_1", 64))).bytes_after_weights == 0
    assert zero_point_table(set_up(args.format("per_dim_1", 2))) is None


@pytest.mark.parametrize(
    ("gpu", "args", "reason"),
    [
        ("xehpg", "--dt=f64 ic16ih7oc16kh3", "no f64"),
        ("xehpg", "--dt=f8_e5m2 ic16ih7oc16kh3", "8-bit"),
        ("xe2", "--dt=f64 --attr-post-ops=relu ic16ih7oc16kh3", "f64 takes no post-ops"),
        ("xe2", "--stag=aBx16b mb16ic32ih7oc32kh3", "but this kernel takes"),
        ("xe2", "--dt=u8:s8:s8 --attr-zero-points=wei:common:1 ic16ih7oc16kh3", "one s8 value"),
        ("xe2", "--dt=u8:s8:s8 --attr-zero-points=wei:common:1:s8 g2ic16ih7oc16kh3", "grouped weights"),
        ("xe2", "--dt=u8:s8:s8 --attr-zero-points=src:common:1 ic16iw29oc16ow30kw1pw1", "negative padding"),
        ("xe2", "--dt=u8:s8:s8 --attr-scales=wei:host_scalar:2:bf16 ic16ih7oc16kh3", "host-scalar wei"),
        ("xe2", "--dt=u8:s8:s8 --attr-zero-points=wei:common:1:s8 mb1ic2iw8oc2kw1", "mad kernel"),
    ],
)
def test_declines(gpu, args, reason):
    with pytest.raises(Declined, match=reason):
        set_up(args, gpu)


@pytest.mark.parametrize("cfg", ["fma=dpas", "src=abc", "wei=ABx16e", "dst=nonsense"])
def test_refuses_an_override_that_the_problem_cannot_take(cfg):
    with pytest.raises(BadConfig, match=cfg):
        set_up("ic16ih7oc16kh3", cfg=cfg)


@pytest.mark.parametrize(("gpu", "cfg"), [("xehpg", "simd=16"), ("xe2", "simd=32")])
def test_refuses_an_override_that_the_gpu_cannot_take(gpu, cfg):
    with pytest.raises(BadConfig, match=cfg):
        set_up("--dt=f16 ic16ih7oc16kh3", gpu, cfg)


@needs_shared
def test_declines_what_onednn_declined_and_nothing_else():
    rows = [row for row in index_rows() if "--conv" in row["args"] and "v2" not in row["args"]]
    refused = [row for row in rows if not row["trace"] and row["impl"] != "UNTESTED_FAILED"]
    for row in refused:
        with pytest.raises(Declined):
            set_up(row["args"], row["gpu"])
    taken = [set_up(row["args"], row["gpu"]) for row in rows[::5] if row not in refused]
    assert refused and taken
