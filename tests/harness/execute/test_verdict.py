"""Whole primitives, from a problem and a kernel to the verdict."""

import json
from dataclasses import replace

import pytest

from gpujit.compile import build_kernel
from gpujit.hw import GPUS
from gpujit.ir.parser import parse_stmt
from gpujit.ir.printer import format_stmt
from gpujit.kernel import Argument, Stage
from harness.corpus import parse_problem
from harness.execute import check_results
from harness.execute.verdict import PARTS
from harness.logs.catalog import bundled_logs
from harness.logs.reader import read_log
from harness.logs.recorded_kernel import kernel_from_log, stages_from_log
from harness.status import Status
from tests.support.shared import TRACES, needs_shared, sample_logs

INT8 = "--conv --dir=FWD_I --dt=u8:s8:f32"
PROBLEMS = {
    "pool": (
        "xe2",
        "--pool --dir=FWD_I --tag=aBx16b --alg=avg_np --attr-post-ops=add:bf16:per_tensor mb2ic32ih9kh3ph1",
    ),
    "post-ops": (
        "xelp",
        "--conv --dt=f16 --attr-post-ops=sum:0.5+prelu:per_oc+mul:s8:per_tensor mb2ic20ih6oc24kh3ph1",
    ),
    "host-reorders": ("xehpg", "--conv --dt=bf16 --stag=abx --dtag=abx --wtag=abx mb3ic35ih5oc40kh3"),
    "strides": ("xe2", "--conv --strides=400x1x20::500x1x40 mb2ic16iw10oc32kw3pw1"),
    "backward-data": ("xehpc", "--conv --dir=BWD_D --dt=f64 g2mb2ic16ih9oc16kh3sh2"),
    "backward-weights": ("xehpc", "--conv --dir=BWD_WB --dt=bf16 mb32ic32ih12oc32kh3"),
    "host-scalars": (
        "xehpc",
        f"{INT8} --attr-scales=src:host_scalar:2 --attr-zero-points=dst:host_scalar:2 ic8iw9oc8kw3",
    ),
    "table-in-weights": ("xehpg", f"{INT8} --attr-zero-points=src:common:3 mb2ic32ih7oc16kh3ph1"),
    "nested-table": ("xe3", f"{INT8} --wtag=xba --attr-zero-points=src:per_dim_1 mb64ic32iw7oc16kw3pw1"),
}
FOLDERS = [
    "pool",
    "conv-fwd",
    "conv-bwd-d",
    "conv-bwd-w",
    "conv-zp",
    "conv-zp-precomputed",
    "conv-attrs",
    "conv-v2",
]


def build(gpu, args):
    problem = parse_problem(args)
    return problem, build_kernel(problem, GPUS[gpu])


def edited(body, old, new):
    text = format_stmt(body, annotate=True)
    assert old in text
    return parse_stmt(text.replace(old, new))


@pytest.mark.parametrize(("gpu", "args"), PROBLEMS.values(), ids=list(PROBLEMS))
def test_a_right_kernel_passes(gpu, args):
    problem, kernel = build(gpu, args)
    verdict = check_results(problem, kernel)
    assert verdict.status is Status.PASSED, verdict.reason
    assert tuple(verdict.seconds) == PARTS
    assert (kernel.zero_point_table is not None) == ("zero-points=src" in args)


def test_a_wrong_stage_is_named_with_its_elements_and_their_writer():
    problem, kernel = build("xe2", "--pool --dir=FWD_I --tag=axb mb2ic16iw9kw3")
    wrong = [Stage(stage.name, edited(stage.body, "max(", "min(")) for stage in kernel.stages[3:]]
    verdict = check_results(problem, kernel, stages=[*kernel.stages[:3], *wrong])
    assert (verdict.status, verdict.kind, verdict.first_wrong_stage) == (Status.FAILED, "wrong-values", 3)
    assert verdict.site.statement.startswith("store") and verdict.site.thread
    assert json.loads(json.dumps(verdict.to_json()))["mismatch"][0]["count"] > 100


def test_atomics_on_an_output_that_was_not_cleared_fail():
    problem, kernel = build(*PROBLEMS["backward-weights"])
    assert kernel.arguments["wei"].zeroed
    arguments = {name: replace(argument, zeroed=False) for name, argument in kernel.arguments.items()}
    assert check_results(problem, replace(kernel, arguments=arguments)).kind == "uninitialized"


def test_a_layout_too_small_for_its_tensor_fails():
    problem, kernel = build(*PROBLEMS["host-reorders"])
    arguments = {**kernel.arguments, "dst": Argument(kernel.arguments["wei"].layout.sub({"a": 8}))}
    assert "cannot hold dst" in check_results(problem, replace(kernel, arguments=arguments)).reason


@pytest.mark.parametrize("ref", list(bundled_logs())[::24], ids=lambda ref: ref.path.name)
def test_bundled_logs_replay(ref):
    problem = ref.entry.problem
    assert not check_results(problem, kernel_from_log(ref.read(), problem)).status.is_failure


@needs_shared
@pytest.mark.parametrize("row", [row for folder in FOLDERS for row in sample_logs(folder, 2, max_lines=300)])
def test_every_stage_of_a_log_replays(row):
    log, problem = read_log(row["path"]), parse_problem(row["args"])
    kernel = kernel_from_log(log, problem)
    verdict = check_results(problem, kernel, stages=[*stages_from_log(log), Stage("kernel", kernel.body)])
    assert verdict.status.is_failure == (row["result"] == "wrong"), verdict.reason


@needs_shared
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *[("pool/0002", "wrong-values"), ("pool/0261", "nonzero-padding"), ("conv-zp/0065", "wrong-values")],
        *[("conv-zp/0059", "wrong-values"), ("conv-unroll/0010", "wrong-values")],
        ("conv-pipelines/0124", "uninitialized"),
    ],
)
def test_each_known_fault_of_onednn_fails(name, kind):
    log = read_log(TRACES / f"{name}.log.xz")
    problem = parse_problem(log.args)
    assert check_results(problem, kernel_from_log(log, problem)).kind == kind
