"""4-bit floats, from the builder to the reference."""

import numpy as np
import pytest

from gpujit.compile import build_kernel
from gpujit.hw import GPUS
from gpujit.ir.layout import Layout
from gpujit.ir.types import F4_E2M1
from gpujit.sim import Tensor
from harness.corpus import parse_problem
from harness.execute import check_results


def build(args):
    problem = parse_problem(f"--conv {args}")
    return problem, build_kernel(problem, GPUS["xe2"])


def test_the_first_of_two_elements_is_the_low_half_of_their_byte():
    tensor = Tensor(Layout.dense(F4_E2M1, [("b", 4), ("a", 2)]), (2, 3))
    data = tensor.pack(np.array([[0.5, -6, 1], [1.5, 4, -2]]))
    assert data.tolist() == [0xF1, 0x02, 0x63, 0x0C]
    assert tensor.unpack_padded(data).tolist() == [[1, 15, 2, 0], [3, 6, 12, 0]]
    assert tensor.find(np.array([False, False, False, True]), with_padding=False) == (1, 3)


@pytest.mark.parametrize(
    "args",
    [
        "--dt=f4_e2m1:f4_e2m1:bf16 --wtag=xba mb1ic16ih5oc16kh3ph1",
        "--dt=f4_e2m1 --stag=axb --dtag=axb --attr-post-ops=sum+add:f4_e2m1:per_oc mb2ic32iw9oc40kw1",
        "--dt=f32:f32:f4_e2m1 --attr-post-ops=linear:0.5 mb2ic8iw40oc32kw1",
        "--dt=f4_e2m1 --dir=BWD_D mb2ic32ih4oc32kh3ph1",
        "--dt=f4_e2m1:f32:f4_e2m1 --dir=BWD_WB mb32ic32iw4oc32kw1",
    ],
)
def test_4_bit_floats(args):
    verdict = check_results(*build(args))
    assert verdict.status == "PASSED", verdict.reason


def test_summing_4_bit_weights_with_atomics_is_wrong_as_in_onednn():
    problem = parse_problem("--conv --dt=f4_e2m1 --dir=BWD_W mb64ic32iw1oc32kw1")
    verdict = check_results(problem, build_kernel(problem, GPUS["xe2"], "l=x T=x i=ic32mb32oc32"))
    assert verdict.status == "FAILED"
    assert "no GPU has atomic_fadd" in verdict.reason
