"""Problems too large for memory get a verdict on the values of some thread groups."""

import re
from dataclasses import replace

import pytest

from gpujit.compile import build_kernel
from gpujit.hw import GPUS
from gpujit.ir.parser import parse_stmt
from gpujit.ir.printer import format_stmt
from gpujit.sim.sampling import Sampler
from harness.corpus import parse_problem
from harness.execute import ResultCheck, check_primitive, check_results, memory_needed
from harness.execute.group_choice import WRAP, choose_groups
from harness.execute.sampling import sampled_inputs
from harness.logs.catalog import find_logs
from harness.logs.recorded_kernel import kernel_from_log
from harness.onednn import create_primitive
from harness.reference import InputPlan
from tests.harness.execute.test_verdict import build, edited
from tests.support.onednn import real_library
from tests.support.shared import TRACES, needs_shared

BUDGET = 1 << 30
AXB = "--stag=axb --dtag=axb"
POOL = "--pool --dir=FWD_I --tag=axb mb64ic128ih448oh224kh2sh2"
FORWARD = f"--dir=FWD_I {AXB} mb40ic32ih1024oc32kh1"
WEIGHTS = f"--dir=BWD_WB {AXB} mb80ic32ih1024oc16kh1"
CFG = "l=mb1ow16 T=ic2oc1 i=ic16oc16ow16"
PROBLEMS = {
    "pool": POOL,
    "attributes": f"--dt=u8:s8:s8 {AXB} --attr-zero-points=src:per_dim_1 --attr-scales=wei:per_oc "
    "--attr-post-ops=sum+add:f16:per_tensor+relu mb8ic32ih3000oc32kh3ph1",
    "backward-data": f"--dir=BWD_D --dt=f16 {AXB} mb80ic32ih1024oc16kh3sh2ph1",
    "deconvolution": f"--deconv --dt=f16 {AXB} mb20ic16ih1024oc32oh2048kh2sh2",
}


def build_weights():
    problem = parse_problem(WEIGHTS)
    return problem, build_kernel(problem, GPUS["xehpc"], CFG)


def rewritten(kernel, pattern, replacement):
    text, count = re.subn(pattern, replacement, format_stmt(kernel.body, annotate=True))
    assert count
    return replace(kernel, body=parse_stmt(text))


@pytest.mark.parametrize("args", PROBLEMS.values(), ids=list(PROBLEMS))
def test_a_right_kernel_passes_and_says_how_much_was_checked(args):
    problem, kernel = build("xehpc", args)
    assert memory_needed(problem) > 10 * BUDGET
    verdict = check_results(problem, kernel, memory=BUDGET)
    assert verdict.status == "PASSED", verdict.reason
    assert 0 < verdict.checked_share < 0.01
    assert "% of the outputs" in verdict.notes[-1]


def test_the_sample_has_both_sides_of_every_wrap_of_an_offset():
    problem, kernel = build("xehpc", FORWARD)
    inputs = sampled_inputs(InputPlan(problem), 0, BUDGET)
    simulation = ResultCheck(problem, kernel).witness(kernel.body).simulation(inputs)
    sampler = Sampler(simulation, 1 << 20, 1 << 26)
    footprints = [sampler.footprint(group) for group in choose_groups(sampler, seed=0)]
    for name in ("src", "dst"):
        pages = {int(page) for footprint in footprints for page in footprint.pages[name]}
        assert {0, WRAP - 256, WRAP, 2 * WRAP - 256, 2 * WRAP, simulation.buffers[name].size - 256} <= pages


def test_a_kernel_that_needs_the_overflow_pass_fails_without_it():
    problem, kernel = build("xehpc", POOL)
    assert check_results(problem, kernel, stages=kernel.stages[:1], memory=BUDGET).kind == "address-overflow"


def test_wrong_values_within_bounds_are_found_with_their_writer():
    problem, kernel = build("xehpc", POOL)
    wrong = replace(kernel, body=edited(kernel.body, "max(", "min("))
    verdict = check_results(problem, wrong, memory=BUDGET)
    assert verdict.kind == "wrong-values" and verdict.site.statement.startswith("store")
    assert verdict.fingerprint == check_results(problem, wrong, memory=2 * BUDGET).fingerprint


def test_a_sample_in_which_nothing_is_written_is_no_pass():
    problem, kernel = build("xehpc", POOL)
    silent = rewritten(kernel, r"store(\.\w+\(dst)", r"prefetch\1")
    assert check_results(problem, silent, memory=BUDGET).status == "MISTRUSTED"


def test_gradients_of_weights_are_checked_product_by_product():
    problem, kernel = build_weights()
    verdict = check_results(problem, kernel, memory=BUDGET)
    assert verdict.status == "PASSED" and "% of the products" in verdict.notes[-1]
    shifted = replace(kernel, body=edited(kernel.body, "u64(src)", "(u64(src) + 128)"))
    assert check_results(problem, shifted, memory=BUDGET).kind in ("wrong-values", "uninitialized")
    idle = rewritten(kernel, r"(?m)^ *madx.*\n", "")
    assert check_results(problem, idle, memory=BUDGET).status == "MISTRUSTED"


def test_spoilt_padding_is_found():
    args = "--pool --dir=FWD_I --tag=aBx16b --attr-post-ops=exp mb64ic17ih1024oh512kh2sh2"
    assert check_results(*build("xe3", args), memory=BUDGET).kind == "nonzero-padding"


def test_what_cannot_be_sampled_is_skipped_with_the_reason():
    verdict = check_results(*build("xehpc", POOL), memory=1 << 20)
    assert verdict.status == "SKIPPED" and "too little for a sample" in verdict.reason


@pytest.mark.parametrize(
    ("args", "status", "words"),
    [
        (FORWARD, "PASSED", "% of the outputs"),
        (f"--dt=bf16 {WEIGHTS}", "PASSED", "% of the products"),
        ("--dt=f16 --stag=abx --dtag=abx mb40ic64ih1024oc64kh3", "SKIPPED", "pass through 3 launches"),
    ],
)
def test_machine_code_is_sampled_too(args, status, words):
    problem = parse_problem(args)
    primitive = create_primitive(real_library(), problem, GPUS["xehpc"], "")
    verdict = check_primitive(problem, primitive, memory=BUDGET)
    assert verdict.status == status, verdict.reason
    assert words in " ".join([verdict.reason, *verdict.notes])


@needs_shared
@pytest.mark.parametrize("name", ["huge/0029", "reported/0003"])
def test_a_huge_log_replays(name):
    [ref] = find_logs([TRACES / f"{name}.log.xz"])
    problem = ref.entry.problem
    assert check_results(problem, kernel_from_log(ref.read(), problem), memory=BUDGET).status == "PASSED"
