import pytest

from gpujit.compile import build_kernel
from gpujit.hw import GPUS
from harness.corpus import parse_problem
from harness.execute import check_results
from harness.status import Status


def run(gpu, args, cfg=""):
    problem = parse_problem(f"--pool --dir=FWD_I {args}")
    return check_results(problem, build_kernel(problem, GPUS[gpu], cfg))


@pytest.mark.parametrize("gpu", GPUS)
@pytest.mark.parametrize(
    "args",
    [
        "--tag=axb --alg=max mb3ic32ih9oh5kh3sh2ph1",
        "--tag=aBx16b --dt=f16 --alg=avg_np mb2ic32ih11oh11kh5ph2",
        "--tag=ABx32a16b --dt=s8 --alg=avg_p mb5ic17iw12ow6kw2sw2",
        "--tag=axb --dt=u8 --alg=max mb2ic64ih7oh4kh1sh2",
        "--tag=aBx16b --alg=avg_p --attr-post-ops=exp+mul:s8:per_dim_01 mb2ic20ih8oh4kh2sh2",
        "--tag=axb --dt=f16 --alg=max --attr-post-ops=add:f32:per_tensor:abx+relu mb2ic32ih8oh4kh2sh2",
    ],
)
def test_results_are_right(gpu, args):
    verdict = run(gpu, args)

    assert verdict.status is Status.PASSED, verdict.reason


@pytest.mark.parametrize("cuts", range(3))
def test_results_are_right_after_each_cut(cuts):
    verdict = run("xelp", "--tag=axb --alg=avg_np mb8ic64ih14oh14kh3ph1", f"cuts={cuts}")

    assert verdict.status is Status.PASSED, verdict.reason


@pytest.mark.parametrize(
    ("gpu", "args", "kind"),
    [
        ("xehpc", "--tag=aBx16b --alg=max mb16ic80_ih13oh12kh2ph0_iw3ow1kw5sw2pw1", "wrong-values"),
        ("xe3", "--tag=ABx32a32b --attr-post-ops=logistic mb20ic16iw17ow5kw3sw3pw0", "nonzero-padding"),
        ("xe2", "--tag=axb mb4ic528ih14oh14kh3ph1", "unwritten-output"),
    ],
    ids=["tap-always-in-the-padding", "post-op-in-padded-channels", "cut-of-an-odd-count-of-vectors"],
)
def test_the_faults_of_onednn_are_reproduced(gpu, args, kind):
    verdict = run(gpu, args)

    assert (verdict.status, verdict.kind) == (Status.FAILED, kind)


@pytest.mark.parametrize(
    "args",
    [
        "--tag=axb --dtag=abx mb1ic32ih8oh4kh2sh2",
        "--tag=aBx32b --dtag=axb --dt=u8 mb3ic48ih8oh4kh2sh2",
        "--tag=axb --attr-post-ops=add:f32:per_tensor:any:2000x1x300x48 mb2ic32ih7kh3",
    ],
)
def test_other_layouts_of_dst_and_of_an_operand(args):
    verdict = run("xe2", args)

    assert verdict.status is Status.PASSED, verdict.reason
