"""Faults that random data shows only by luck fail at every seed."""

from pathlib import Path
from random import Random

import pytest

from benchmarks.mutators import MUTATORS
from harness.corpus import parse_problem
from harness.execute import check_results
from harness.logs.reader import read_log
from harness.logs.recorded_kernel import kernel_from_log
from tests.harness.execute.test_verdict import build

SEEDS = range(3)
UNSIGNED_AS_SIGNED = {
    "dpas": ("xehpg", "--dt=u8:s8:s8 mb1ic64ih3oc16kh3"),
    "odd-channels": ("xelp", "--dt=u8:s8:u8 --attr-zero-points=src:common:2 mb1ic31iw9oc8kw3"),
    "depthwise": ("xehpc", "--dt=u8:s8:s8 g16mb1ic16ih5oc16kh3"),
    "unsigned-weights": ("xe2", "--dt=u8:u8:s8 mb1ic32iw9oc16kw3"),
    "single-operand": ("xe2", "--dt=s8 --attr-post-ops=add:u8:common mb1ic32iw9oc16kw1"),
}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_log_in_which_one_multiply_reads_u8_as_s8_fails(seed):
    log = read_log(Path(__file__).parent / "data" / "u8-read-as-s8.log.xz")
    problem = parse_problem(log.args)
    assert check_results(problem, kernel_from_log(log, problem), seed=seed).kind == "wrong-values"


@pytest.mark.parametrize(("gpu", "args"), UNSIGNED_AS_SIGNED.values(), ids=list(UNSIGNED_AS_SIGNED))
def test_any_one_u8_operand_read_as_s8_fails(gpu, args):
    problem, kernel = build(gpu, f"--dir=FWD_I {args}")
    assert check_results(problem, kernel).status == "PASSED"
    mutators = MUTATORS["operand's sign"]
    changes = [change for name in mutators if "unsigned_as" in name for change in mutators[name](kernel)]
    mutants = [change() for change in Random(0).sample(changes, min(len(changes), 6))]
    assert {check_results(problem, mutant.kernel).kind for mutant in mutants} == {"wrong-values"}


@pytest.mark.parametrize(
    "post_ops",
    ["mish+max:f32+hardswish:0.25:0.5", "min:s8", "max:s8+relu", "lt:u8", "min:f32:per_oc+max:f32+square"],
)
def test_post_ops_that_can_spoil_padding_do(post_ops):
    """oneDNN's pooling does not restore its padding."""
    options = f"--pool --dir=FWD_I --dt=s8 --tag=ABx16a16b --alg=avg_p --attr-post-ops={post_ops}"
    problem, kernel = build("xe3", f"{options} mb2ic17ih14oh7kh5sh2ph2")
    assert {check_results(problem, kernel, seed=seed).kind for seed in SEEDS} == {"nonzero-padding"}


@pytest.mark.parametrize(
    ("post_ops", "status"),
    [
        ("linear:0:0", "MISTRUSTED"),
        ("linear:0:1", "MISTRUSTED"),
        ("clip:0:0.25", "PASSED"),
        ("linear:1:-50+relu", "PASSED"),
    ],
)
def test_only_an_output_that_no_data_could_vary_is_mistrusted(post_ops, status):
    assert check_results(*build("xe2", f"--attr-post-ops={post_ops} mb1ic8ih5oc8kh3")).status == status
