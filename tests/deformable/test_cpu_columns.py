"""The CPU's method for few samples, which every call can be made to take."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cupyops.cpu.deformable import columns
from tests.cpu.edges import around
from tests.deformable.builders import deform_conv
from tests.operators.checks import (
    FLOATS,
    assert_close,
    assert_derivative_is_right,
    assert_matches_reference,
    gradients,
)
from tests.operators.formats import ChannelsLast
from tests.operators.seeded import normal

pytestmark = pytest.mark.cpu

LAYERS = [
    *[deform_conv((2, 3, 1, n), 4, (1, 1)) for n in around(64)],
    *[deform_conv((1, n, 3, 4), 2, (2, 2), mask=False) for n in around(64)],
    deform_conv((3, 12, 9, 11), 6, (3, 2), stride=(2, 3), dilation=(1, 2), padding=2, groups=3),
    deform_conv((2, 12, 3, 4, 5), 4, (2, 1, 3), bias=False, groups=2, offset_groups=3),
    deform_conv((1, 70, 20, 20), 5, (3, 3), stride=3),
]


@pytest.fixture
def use_columns(monkeypatch):
    return lambda choice: monkeypatch.setattr(columns, "pays", lambda *_: choice)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("call", LAYERS, ids=repr)
def test_values_and_gradients(call, dtype, cpu, use_columns, set_threads):
    call = call.astype(dtype)
    use_columns(True)
    gy = normal(*assert_matches_reference(call, cpu)[0].shape).astype(dtype)
    set_threads(1)
    y, grads = gradients(call, cpu, gy)
    set_threads(3)
    other_y, others = gradients(ChannelsLast.like(call), cpu, gy)
    assert_array_equal(other_y, y)
    use_columns(False)
    for key, expected in gradients(call.astype("float64"), cpu, gy)[1].items():
        assert_close(grads[key], expected, what=key)
        assert_array_equal(others[key], grads[key], err_msg=key)


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("order", [2, 3])
def test_higher_derivatives(rank, order, cpu, use_columns):
    use_columns(True)
    assert_derivative_is_right(deform_conv((2, 2, *(3,) * rank), 2, (2,) * rank), cpu, order)


@pytest.mark.parametrize("key", ["input", "offset", "mask"])
@pytest.mark.parametrize("wild", [np.nan, np.inf, -np.inf, 3e9, -1.0])
def test_wild_values_reach_what_they_reach_in_tiles(key, wild, cpu, use_columns):
    call = deform_conv((1, 2, 5, 6), 2, (2, 2)).astype("float32")
    call.inputs[key][0, 1, 2, 2] = wild
    outcomes = []
    for choice in True, False:
        use_columns(choice)
        y, grads = gradients(call, cpu)
        outcomes.append([y, *grads.values()])
    for actual, expected in zip(*outcomes, strict=True):
        assert_close(actual, expected)


def test_offsets_that_all_lead_to_one_place(cpu, use_columns):
    use_columns(True)
    call = deform_conv((1, 1, 90, 90), 1, (1, 1), mask=False)
    call = call.having(offset=2.3 - np.indices((90, 90))[None]).astype("float32")
    expected = gradients(call.astype("float64"), cpu, np.float32(0.1))[1]["input"]
    assert_close(gradients(call, cpu, 0.1)[1]["input"], expected)


@pytest.mark.parametrize(
    ("call", "large"),
    [
        (deform_conv((1, 16, 256, 256), 16, (3, 3), stride=32), "input"),
        (deform_conv((1, 16, 256, 256), 16, (3, 3), stride=32, groups=16), "input"),
        (deform_conv((1, 256, 1, 1), 256, (3, 3), padding=1), "weight"),
    ],
    ids=["stride", "depthwise stride", "one pixel"],
)
def test_few_samples_copy_neither_the_input_nor_the_weights(call, large, cpu, set_threads):
    set_threads(1)
    call = call.astype("float32")
    arrays = call.put(cpu)
    tracemalloc.start()
    call(arrays)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < arrays[large].nbytes / 10
