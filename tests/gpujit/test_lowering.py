"""The convolution that runs for a deconvolution."""

import pytest

from gpujit.lowering import deconvolution_of, lower
from harness.corpus import parse_problem


@pytest.mark.parametrize("direction", ["FWD_B", "BWD_D", "BWD_WB"])
@pytest.mark.parametrize("groups", ["", "g2"])
def test_each_tensor_of_the_user_fits_its_argument(direction, groups):
    deconv = parse_problem(f"--deconv --dir={direction} --dt=f16:f16:f32 {groups}ic4oc6iw3kw2sw2")
    lowering = lower(deconv)
    passed = {}
    for name in deconv.tensors.keys() - lowering.elsewhere:
        shape = list(deconv.tensors[name].shape)
        first, second = lowering.transposed.get(name, (0, 0))
        shape[first], shape[second] = shape[second], shape[first]
        passed[lowering.renamed.get(name, name)] = tuple(shape), deconv.tensors[name].type
    assert passed == {name: (tensor.shape, tensor.type) for name, tensor in lowering.problem.tensors.items()}


@pytest.mark.parametrize(
    ("options", "tag", "strides"),
    [
        ("--wtag=ABx16b8a ic4", "BAc16a8b", ()),
        ("--wtag=abx g2ic4", "acbd", ()),
        ("--strides=:16x2x1: ic4", "any", (2, 16, 1)),
    ],
)
def test_the_weights_keep_their_bytes(options, tag, strides):
    conv = lower(parse_problem(f"--deconv {options}oc6iw3kw2")).problem
    assert (conv.wei_tag, conv.wei_strides) == (tag, strides)


def test_a_forward_deconvolution_is_found_again_from_its_convolution():
    deconv = parse_problem("--deconv --dt=u8:s8:f32 --stag=axb --attr-post-ops=relu g2ic4oc6iw3kw2sw2")
    assert deconvolution_of(lower(deconv).problem) == deconv
