import numpy as np
import pytest

from gpujit.ir.layout import Layout
from gpujit.ir.types import BF16, S32
from gpujit.sim import Tensor
from gpujit.tensor.tags import tag_layout

SHAPE = (3, 21, 2, 5)


@pytest.mark.parametrize("tag", ["abx", "axb", "xba", "aBx16b", "ABx2a8b4a2b"])
def test_packing_puts_each_element_where_the_layout_says(tag):
    tensor = Tensor(tag_layout(S32, SHAPE, tag), SHAPE)
    values = np.arange(1, 1 + np.prod(SHAPE), dtype=np.int16).reshape(SHAPE)
    data = tensor.pack(values)
    offsets = np.array([tensor.byte_offset(at) for at in np.ndindex(SHAPE)])
    assert np.array_equal(data.view(np.int32)[offsets // 4], values.ravel())
    assert np.count_nonzero(data.view(np.int32)) == values.size
    assert tensor.coordinates(offsets).tolist() == [list(at) for at in np.ndindex(SHAPE)]
    assert np.array_equal(tensor.unpack_padded(data)[tuple(map(slice, SHAPE))], values)


def test_a_gap_between_strides_is_no_element():
    tensor = Tensor(Layout.parse("2a*3b*:bf16", [10, 2]), (2, 3))
    assert tensor.size == 15 * BF16.size
    assert [at for at in range(15) if tensor.coordinate(2 * at)[1] < 3] == [0, 2, 4, 10, 12, 14]


@pytest.mark.parametrize(
    ("shape", "fits"), [((2, 16), True), ((2, 9), True), ((2, 17), False), ((2,), False)]
)
def test_whether_a_layout_holds_a_shape(shape, fits):
    assert Tensor(Layout.parse("2a16b:f32"), shape).fits == fits
