"""Long sums of one value, which a running total in the input's dtype gets wrong."""

import numpy as np
import pytest

import cupyops
from tests.operators.calls import Call
from tests.operators.checks import assert_close, gradients


@pytest.fixture(params=["float16", "float32"])
def dtype(request):
    return request.param


def tenths(dtype, *shape):
    return np.full(shape, 0.1, dtype)


def test_the_average_of_128_cubed_values(device):
    volume = tenths("float32", 128, 128, 128)
    (y,) = Call("avg_pool3d", {"input": volume}, {"kernel_size": 128}).run(device)
    assert_close(y, [[[0.1]]])


@pytest.mark.parametrize(("shape", "bins"), [((2**18,), 3), ((2**15, 2), 1)], ids=["row", "column"])
def test_long_adaptive_bins(device, dtype, shape, bins):
    call = Call.of(f"adaptive_avg_pool{len(shape)}d", input=np.full(shape, 0.1), output_size=bins)
    (y,) = call.astype(dtype).run(device)
    assert_close(y, tenths(dtype, *y.shape))


def test_a_sum_down_the_slow_axis(device, dtype):
    x = cupyops.Variable(device.put(tenths(dtype, 2**18, 2)))
    assert_close(device.get(x.sum(axis=0)), 2**18 * tenths(dtype, 2).astype(float))
    assert_close(device.get(x.mean(axis=0)), tenths(dtype, 2))


@pytest.mark.parametrize("name", ["roi_align", "ps_roi_align", "ps_roi_pool"])
def test_the_average_over_a_large_box(device, dtype, name):
    arguments = {"input": tenths(dtype, 1, 1, 400, 400), "boxes": [[0, 0, 0, 400, 400]]}
    (y,) = Call.of(name, output_size=1, **arguments).astype(dtype).run(device)
    assert_close(y, tenths(dtype, 1, 1, 1, 1))


@pytest.mark.parametrize("shape", [(1, 1, 2**17), (2**13, 1, 4)], ids=["long row", "large batch"])
def test_bias_and_weight_gradients(device, dtype, shape):
    call = Call.of("conv1d", input=np.ones(shape), weight=np.ones((2, 1, 1)), bias=[0, 0])
    _, grads = gradients(call.astype(dtype), device, upstream=0.1)
    total = np.prod(shape) * tenths(dtype, 2).astype(float)
    assert_close(grads["bias"], total, what="bias")
    assert_close(grads["weight"].ravel(), total, what="weight")
