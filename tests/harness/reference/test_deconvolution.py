"""Deconvolution's reference against its definition, and our kernels against that reference."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from gpujit.compile import build_kernel
from gpujit.hw import GPUS
from gpujit.ir.parser import parse_stmt
from gpujit.ir.printer import format_stmt
from harness.corpus import parse_problem
from harness.execute import check_results
from harness.reference import load_reference
from harness.reference.compute import ARBITER

SHAPE = "g2mb2ic4oc6ih3iw4oh7ow8kh3kw2sh2sw2ph0pw1dh0dw1"


def by_definition(problem, src, wei, dst):
    """Each of the three tensors from the other two, one product at a time."""
    sums = {name: np.zeros(problem.tensors[name].shape) for name in ("src", "wei", "dst")}
    h, w = problem.axes
    for g, oc, ic, kh, kw, ih, iw in product(*map(range, (*wei.shape, h.input, w.input))):
        oh = ih * h.stride + kh * (h.dilation + 1) - h.padding
        ow = iw * w.stride + kw * (w.dilation + 1) - w.padding
        if 0 <= oh < h.output and 0 <= ow < w.output:
            at_src = np.s_[:, g * wei.shape[2] + ic, ih, iw]
            at_dst = np.s_[:, g * wei.shape[1] + oc, oh, ow]
            sums["dst"][at_dst] += src[at_src] * wei[g, oc, ic, kh, kw]
            sums["src"][at_src] += dst[at_dst] * wei[g, oc, ic, kh, kw]
            sums["wei"][g, oc, ic, kh, kw] += src[at_src] @ dst[at_dst]
    return sums | {"bia": dst.sum(axis=(0, 2, 3))}


@pytest.mark.parametrize("direction", ["FWD_D", "BWD_D", "BWD_WB"])
@pytest.mark.parametrize("is_library", [False, True])
def test_the_reference_meets_the_definition(direction, is_library):
    problem = parse_problem(f"--deconv --dir={direction} {SHAPE}")
    rng = np.random.default_rng(0)
    tensors = {name: rng.integers(-4, 5, problem.tensors[name].shape) for name in ("src", "wei", "dst")}
    inputs = {name: values for name, values in tensors.items() if name not in problem.outputs}
    computed = (load_reference() if is_library else ARBITER).compute(problem, inputs)
    expected = by_definition(problem, **tensors)
    assert computed.keys() == problem.outputs.keys()
    for name, values in computed.items():
        np.testing.assert_array_equal(values, expected[name])


@pytest.mark.parametrize(
    "options",
    [
        f"--attr-post-ops=sum:0.5+add:f32:per_tensor+prelu:per_oc {SHAPE}",
        "--dir=BWD_D --dt=bf16 --stag=axb --dtag=axb --wtag=xab ic16oc24ih5kh3sh2",
        f"--dir=BWD_W --dt=f16 --stag=axb --dtag=axb {SHAPE}",
        "--dir=FWD_I --stag=axb --dtag=axb mb1ic8oc16iw5kw1sw4",
        "--dt=u8:s8:s8 --attr-scales=src:common:0.25+wei:per_oc+dst:common:2 "
        "--attr-zero-points=src:common:3+dst:common:1 ic16oc24ih5kh3ph1",
    ],
)
def test_our_kernels_compute_it(options):
    problem = parse_problem(f"--deconv {options}")
    verdict = check_results(problem, build_kernel(problem, GPUS["xehpc"]))
    assert (verdict.status, verdict.reason) == ("PASSED", "")


def test_a_wrong_kernel_fails_and_an_unchecked_bias_is_named():
    problem = parse_problem("--deconv --dir=BWD_WB --stag=axb --dtag=axb ic16oc32iw9kw3sw2")
    kernel = build_kernel(problem, GPUS["xehpg"])
    verdict = check_results(problem, kernel)
    assert verdict.status == "PASSED"
    assert any("bia is not checked" in note for note in verdict.notes)
    edited = parse_stmt(format_stmt(kernel.body, annotate=True).replace("u64(src)", "(u64(src) + 4)"))
    assert check_results(problem, replace(kernel, body=edited)).status == "FAILED"
