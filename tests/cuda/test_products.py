"""Products of float16 are formed and summed in float32, though CuPy's need not be."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.cuda.spying import cupy_routines, planned_products
from tests.operators.calls import Call
from tests.operators.checks import gradients

# Each product overflows float16, as does any part of the sum, and the whole is zero.
SAME, OPPOSED = np.float16([300, 300]), np.float16([300, -300])


def repeated(pair, shape, axis):
    return np.broadcast_to(np.moveaxis(np.array(pair, ndmin=len(shape)), -1, axis), shape)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((2,), (2,)),
        ((1, 2), (2, 1)),
        ((3, 2), (2,)),
        ((3, 2), (2, 4)),
        ((1, 1, 2), (1, 2, 1)),
        ((1, 3, 2), (1, 2, 4)),
        ((5, 1, 2), (5, 2, 1)),
        ((3, 2), (5, 2, 4)),
    ],
    ids=str,
)
def test_terms_that_cancel(left, right, gpu):
    a, b = repeated(SAME, left, -1), repeated(OPPOSED, right, max(len(right) - 2, 0))
    product = cupyops.Variable(gpu.put(a)) @ gpu.put(b)
    assert_array_equal(gpu.get(product), np.zeros_like(a @ (0 * b)), strict=True)


@pytest.mark.parametrize("batch", [(), (3,)])
def test_factors_and_their_transposes_are_not_copied(batch, simulated_gpu):
    a, b = (
        cupyops.Variable(simulated_gpu.put(np.ones((*batch, *sides), np.float16)))
        for sides in ((2, 5), (5, 4))
    )
    gy = simulated_gpu.put(np.ones((*batch, 2, 4), np.float16))
    with cupy_routines() as routines, planned_products() as planned:
        cupyops.grad([a @ b], [a, b], [gy])
    assert [routine.name for routine in routines] == ["matmul", "conversion"] * 3
    assert [[x.dtype for x in product] for product in planned] == [["f2", "f2", "f4"]] * 3


@pytest.mark.parametrize("rows", [1, 3])
def test_a_small_sum_of_large_terms_keeps_its_digits(rows, gpu):
    x, w = np.float16([[63, 64]] * rows), np.float16([[63, -62]])
    assert_array_equal(
        gpu.get(cupyops.linear(gpu.put(x), gpu.put(w))), [[63 * 63 - 64 * 62]] * rows
    )


@pytest.mark.parametrize("size", [1, 5], ids=["one pixel", "many pixels"])
@pytest.mark.parametrize("filters", [1, 20])
@pytest.mark.parametrize("name", ["conv2d", "conv_transpose2d", "deform_conv2d"])
def test_channels_that_cancel_in_a_convolution(name, filters, size, gpu):
    channels = 18  # too many for the direct kernels
    weight = np.zeros((filters, channels, 1, 1))
    weight[:, :2, 0, 0] = OPPOSED
    arrays = {"input": np.full((1, channels, size, size), 300), "weight": weight}
    if name == "conv_transpose2d":
        arrays["weight"] = weight.swapaxes(0, 1)
    if name == "deform_conv2d":
        arrays["offset"] = np.zeros((1, 2, size, size))
    (y,) = Call.of(name, **arrays).astype(np.float16).run(gpu)
    assert_array_equal(y, np.zeros((1, filters, size, size), np.float16), strict=True)


@pytest.mark.parametrize("channels", [1, 18])
@pytest.mark.parametrize("name", ["linear", "conv2d", "deform_conv2d"])
def test_images_that_cancel_in_a_weight_gradient(name, channels, gpu):
    pixel = () if name == "linear" else (1, 1)
    arrays = {
        "input": np.full((2, channels, *pixel), 300),
        "weight": np.ones((1, channels, *pixel)),
    }
    if name == "deform_conv2d":
        arrays["offset"] = np.zeros((2, 2, 1, 1))
    _, grads = gradients(
        Call.of(name, **arrays).astype(np.float16), gpu, OPPOSED.reshape(2, 1, *pixel)
    )
    assert_array_equal(grads["weight"], 0)
