"""What convolution promises whatever its method, on layers wide enough for Winograd's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cupyops
from tests.convolution import builders
from tests.operators.calls import Call
from tests.operators.seeded import normal

ONES = np.ones((64, 64, 3, 3))
WIDE = ["float32", "float64"]


@pytest.fixture(params=["conv", "conv_transpose"])
def convolve(request, device):
    """Correlate by the forward kernels, or by those of the input's gradient."""

    def convolve(x, weight, dtype="float32", **more):
        rank = weight.ndim - 2
        if request.param != "conv":
            weight = np.flip(weight.swapaxes(0, 1), tuple(range(2, weight.ndim)))
        call = Call.of(f"{request.param}{rank}d", input=x, weight=weight, padding=1, **more)
        return call.astype(dtype).run(device)[0]

    return convolve


def test_a_window_of_zeros_gives_exactly_the_bias(convolve, dtype):
    x, bias = np.ones((1, 64, 16, 16)), normal(64).astype(dtype)
    x[..., 3:12, 2:11] = 0
    y = convolve(x, ONES, dtype)
    assert np.all((y == 0).sum(axis=(2, 3)) == 49)
    assert y.min() == 0
    assert np.all(convolve(x, ONES, dtype, bias=bias)[..., 4:11, 3:10] == bias[:, None, None])


@pytest.mark.parametrize("fill", [-9999, -3e38, np.inf, np.nan])
def test_a_no_data_fill_leaves_the_valid_pixels_alone(convolve, fill):
    x = np.full((1, 64, 20, 20), float(fill))
    x[..., 2:16, 3:17] = 0.01
    assert_allclose(convolve(x, ONES)[..., 3:15, 4:16], 5.76, rtol=1e-5)


@pytest.mark.parametrize("other", [1e5, 0, 1e-30, np.nan])
def test_one_image_changes_no_bit_of_another(convolve, other):
    x = np.ones((3, 64, 16, 16))
    x[1, :, 6, 9] = 1e6
    before = convolve(x, ONES)[1]
    x[::2] = other
    x[0, :, 5, 5] = 7
    y = convolve(x, ONES)[1]
    assert_array_equal(y, before)
    y[:, 5:8, 8:11] = 576
    assert_allclose(y[:, 1:-1, 1:-1], 576, rtol=1e-5)


@pytest.mark.parametrize("filters", [np.s_[:], np.s_[17:18]], ids=["all", "one"])
@pytest.mark.parametrize("size", [(16, 16), (8, 8, 8)], ids=str)
@pytest.mark.parametrize("dtype", WIDE)
def test_a_causal_kernel_lets_nothing_through(convolve, dtype, size, filters):
    x, weight = normal(1, 32, *size), normal(32, 32, *[3] * len(size))
    weight[filters, :, 2] = 0
    before = convolve(x, weight, dtype)[:, filters, :6]
    x[:, :, 6:] *= normal(*x[:, :, 6:].shape) ** 9
    assert_array_equal(convolve(x, weight, dtype)[:, filters, :6], before)
    x[:, :, :6] = 0
    assert not convolve(x, weight, dtype)[:, filters, :6].any()


def test_an_identity_kernel_is_exact(convolve, dtype):
    x, weight = normal(1, 64, 16, 16).astype(dtype), np.zeros((64, 64, 3, 3))
    weight[:, :, 1, 1] = np.eye(64)
    assert_array_equal(convolve(x, weight, dtype), x)


@pytest.mark.parametrize("dtype", WIDE)
def test_direct_arithmetic_is_exact_on_small_integers(device, dtype):
    call = builders.conv((1, 32, 16, 16), 32, (3, 3), padding=1)
    call = call.having(**{key: np.round(40 * a) for key, a in call.inputs.items()}).astype(dtype)
    x, weight = (cupyops.Variable(device.put(call.inputs[key])) for key in ("input", "weight"))
    with cupyops.using_config("winograd", False):
        (y,) = call(call.put(device) | {"input": x, "weight": weight})
    assert_array_equal(device.get(y), call.expected()[0])

    gy = np.round(9 * normal(*y.shape)).astype(dtype)
    (gx,) = cupyops.grad([y], [x], [device.put(gy)])  # the node remembers the setting
    transpose = Call.of("conv_transpose2d", input=gy, weight=call.inputs["weight"], padding=1)
    assert_array_equal(device.get(gx), transpose.expected()[0])


@pytest.mark.parametrize("dtype", WIDE)
def test_a_zero_background_keeps_a_relu_shut(device, dtype):
    x, weight = np.zeros((1, 32, 32, 32), dtype), normal(32, 32, 3, 3).astype(dtype)
    x[..., 5:26, 7:28] = normal(1, 32, 21, 21)
    variable = cupyops.Variable(device.put(x))
    cupyops.relu(cupyops.conv2d(variable, device.put(weight), padding=1)).sum().backward()

    (y,) = Call.of("conv2d", input=x, weight=weight, padding=1).expected()
    (expected,) = Call.of("conv_transpose2d", input=y > 0, weight=weight, padding=1).expected()
    assert np.linalg.norm(device.get(variable.grad) - expected) <= 1e-6 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    "call",
    [
        builders.conv((1, 70, 6, 40), 5, (3, 3)),
        builders.conv((1, 70, 9, 9), 32, (3, 3), stride=2),
        builders.conv((1, 16, 20, 36), 1, (5, 5)),
        builders.conv((1, 1, 24, 46), 1, (15, 15)),
        builders.conv((1, 16, 16, 16), 16, (15, 15), groups=16),
        builders.conv_transpose((1, 9, 30, 30), 2, (40, 40), stride=9, padding=60),
    ],
    ids=repr,
)
def test_small_terms_are_not_rounded_to_the_precision_of_the_bias(device, call):
    call = call.having(**{key: np.ones_like(array) for key, array in call.inputs.items()})
    call = call.having(input=call.inputs["input"] * 5e-8).astype("float32")
    assert_allclose(call.run(device)[0], call.expected()[0], rtol=2**-23)
