"""The library and the NumPy arbiter, against worked examples and against each other."""

import numpy as np
import pytest

from harness.corpus import parse_problem
from harness.corpus.attributes import BINARY_ALGS, ELTWISE_ALGS
from harness.corpus.generate import generate
from harness.errors import InputError
from harness.execute.thresholds import Thresholds
from harness.execute.values import compare_tensor
from harness.reference import compute, library, load_reference, make_inputs, output_types
from harness.reference.compute import ARBITER, Reference
from harness.reference.tensors import round_to

needs_library = pytest.mark.skipif(load_reference() is ARBITER, reason="no oneDNN wheel for this platform")

ROW = {"src": [[[1, 2, 3]]], "wei": [[[10, 1]]], "dst": [[[1, -1, 2]]]}
EXAMPLES = {
    "forward": ("ic1oc1iw3ow3kw2pw1", ROW | {"bia": [100]}, {"dst": [[[101, 112, 123]]]}),
    "dilated": ("--dir=FWD_D ic1oc1iw3kw2dw1", ROW, {"dst": [[[13]]]}),
    "backward-data": ("--dir=BWD_D ic1oc1iw3ow3kw2pw1", ROW, {"src": [[[-9, 19, 2]]]}),
    "backward-weights": ("--dir=BWD_WB ic1oc1iw3ow3kw2pw1", ROW, {"wei": [[[3, 5]]], "bia": [2]}),
    "groups": (
        "--dir=FWD_D g2ic2oc2iw1kw1",
        {"src": [[[2], [3]]], "wei": [[[[5]]], [[[7]]]]},
        {"dst": [[[10], [21]]]},
    ),
    # The padded tap adds nothing: (0, 1, 2) * (8, -1) = (0, -1, 6), then * 0.5, + 1, + 2 * (old - 1), relu.
    "quantized": (
        "--dt=u8:s8:s8 --attr-scales=src:common:0.5+dst:common:2 --attr-post-ops=sum:2:1+relu "
        "--attr-zero-points=src:common:1+wei:common:2:s8+dst:common:5 ic1oc1iw3ow3kw2pw1",
        ROW
        | {"bia": [1], "src_scales": [0.5], "dst_scales": [2]}
        | {"src_zero_points": [1], "wei_zero_points": [2], "dst_zero_points": [5]},
        {"dst": [[[5.5, 5, 8]]]},
    ),
    "sum-read-as-s8": (
        "--dir=FWD_D --dt=u8:s8:u8 --attr-post-ops=sum:1:0:s8 ic1oc1iw3kw2",
        ROW | {"dst": [[[255, 1]]]},
        {"dst": [[[11, 24]]]},
    ),
    "prelu": (
        "--dir=FWD_D --attr-post-ops=sub:f32+prelu ic1oc1iw3kw2",
        ROW | {"binary_rhs_0": [[[20]]], "prelu_rhs_1": [[[0.25]]]},
        {"dst": [[[-2, 3]]]},
    ),
    "empty-window": ("--pool --dt=f16 ic1iw3ow3kw2sw2pw2", ROW, {"dst": [[[-65504, 2, 3]]]}),
    "average-with-padding": ("--pool --alg=avg_p ic1iw3ow3kw2pw1", ROW, {"dst": [[[0.5, 1.5, 2.5]]]}),
    "average-without": ("--pool --alg=avg_np ic1iw3ow3kw2pw1", ROW, {"dst": [[[1, 1.5, 2.5]]]}),
}


@pytest.mark.parametrize("reference", [load_reference(), ARBITER], ids=["default", "arbiter"])
@pytest.mark.parametrize(("text", "inputs", "outputs"), EXAMPLES.values(), ids=list(EXAMPLES))
def test_worked_examples(reference, text, inputs, outputs):
    problem = parse_problem(text.replace("ic", "mb1ic", 1))
    computed = reference.compute(problem, {name: np.array(values) for name, values in inputs.items()})
    assert {name: values.tolist() for name, values in computed.items()} == outputs


def assert_library_agrees(problem):
    inputs = make_inputs(problem)
    library, truth = load_reference().compute(problem, inputs), ARBITER.compute(problem, inputs)
    for name, kind in output_types(problem).items():
        wrong, _ = compare_tensor(truth[name], round_to(library[name], kind), Thresholds.of(problem, kind))
        assert wrong is None, problem


@needs_library
def test_library_agrees_with_numpy_on_generated_problems():
    for problem in generate(0, 150):
        assert_library_agrees(problem)


@needs_library
@pytest.mark.parametrize(
    "post_op", [*(f"{alg}:0.5:2" for alg in ELTWISE_ALGS), *(f"{alg}:f32:per_dim_01" for alg in BINARY_ALGS)]
)
def test_library_agrees_with_numpy_on_every_post_op(post_op):
    assert_library_agrees(parse_problem(f"--attr-post-ops=linear:0.25+{post_op} ic2ih9oc17kh2"))


@pytest.mark.parametrize("options", ["--attr-post-ops=sum+add:f32:per_dim_01", "--dir=BWD_D", "--dir=BWD_WB"])
def test_taking_images_a_few_at_a_time_changes_nothing(monkeypatch, options):
    problem = parse_problem(f"{options} mb5ic2ih9oc3kh2")
    inputs = make_inputs(problem)
    whole = load_reference().compute(problem, inputs)
    monkeypatch.setattr(compute, "_BATCH_ELEMENTS", 800)
    np.testing.assert_equal(load_reference().compute(problem, inputs), whole)
    np.testing.assert_equal(Reference(load_reference().operations, threads=3).compute(problem, inputs), whole)


@needs_library
def test_the_reference_names_its_version():
    assert load_reference().name.startswith("oneDNN 3.")


def test_a_bad_library_path_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match="cannot use oneDNN"):
        load_reference(tmp_path / "libdnnl.so")


def test_a_kernel_deeper_than_its_input_does_not_upset_the_library():
    problem = parse_problem("--dir=BWD_WB mb1ic20id5oc16od3kd7sd2pd3")
    inputs = make_inputs(problem)
    np.testing.assert_equal(load_reference().compute(problem, inputs), ARBITER.compute(problem, inputs))


@needs_library
@pytest.mark.parametrize(
    "options",
    [
        "--dt=bf16",
        "--dt=bf16 --dir=BWD_D",
        "--dt=bf16 --dir=BWD_WB",
        "--dt=u8:s8:s32",
        "--dt=u8:s8:s32 --attr-zero-points=src:common:-300",
        "--dt=f16",
        "--dt=f32:bf16:bf16 --dir=BWD_D",
        "--dt=bf16:f32:bf16 --dir=BWD_W",
    ],
)
def test_a_layer_that_may_multiply_in_bf16_loses_no_bit(options, monkeypatch):
    monkeypatch.setattr(library, "_FLOPS_WORTH_BF16", 0)
    problem = parse_problem(f"{options} mb3ic35ih9oc21kh3ph1")
    inputs = make_inputs(problem, 1)
    computed, exact = load_reference().compute(problem, inputs), ARBITER.compute(problem, inputs)
    assert all(np.array_equal(computed[name], exact[name]) for name in exact)
