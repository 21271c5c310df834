"""Long sums of one value, which a running total in the input's dtype gets wrong."""

import numpy as np
import pytest

import cupyops
from tests.operators.calls import Call
from tests.operators.checks import assert_close, gradients
from tests.operators.seeded import normal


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


def assert_crowded_gradient_is_right(call, device, cpu):
    """The float64 kernels, which the references hold, have precision to spare."""
    single = call.astype("float32")
    double = single.astype("float64")
    for upstream in (0.1, normal(*double.run(cpu)[0].shape)):
        gy = np.float32(upstream)
        expected = gradients(double, cpu, gy)[1]["input"]
        assert_close(gradients(single, device, gy)[1]["input"], expected)


@pytest.mark.parametrize(
    ("name", "rank"),
    [("roi_align", 2), ("roi_align", 3), ("roi_pool", 2), ("roi_pool", 3), ("ps_roi_align", 2)],
)
@pytest.mark.parametrize(("copies", "bins"), [(4000, 28), (1, 300), (3000, 1)])
def test_many_bins_over_a_few_pixels_of_a_large_image(device, cpu, name, rank, copies, bins):
    if name.startswith("ps_"):
        bins = min(bins, 2)
    if device.name != "cpu" and bins == 28:  # the host runner takes each thread in turn
        copies = 50
    channels = bins**2 if name.startswith("ps_") else 1
    image = normal(1, channels, *(4, 64, 64)[-rank:])
    boxes = np.tile(np.float32([0, *[1] * rank, *[1.5] * rank]), (copies, 1))
    call = Call.of(name, input=image, boxes=boxes, output_size=(1, bins, bins)[-rank:])
    assert_crowded_gradient_is_right(call, device, cpu)


def test_one_maximum_in_many_windows(device, cpu):
    x = normal(1, 2400)
    x[0, 1200] = 9
    sliding = Call.of("max_pool1d", input=x, kernel_size=1200, stride=1)
    stretched = Call.of("adaptive_max_pool2d", input=x[:, 1100:1201], output_size=(4000, 1))
    for call in (sliding, stretched):
        assert_crowded_gradient_is_right(call, device, cpu)


@pytest.mark.parametrize("size", [(60, 70), (10, 20, 21)], ids=str)
def test_offsets_that_all_lead_to_one_place(device, cpu, size):
    offset = np.stack([np.full((len(size), *size), 0.3), 2.3 - np.indices(size)])
    weight = np.ones((1, 1, *[1] * len(size)))
    call = Call.of(
        f"deform_conv{len(size)}d", input=normal(2, 1, *size), offset=offset, weight=weight
    )
    assert_crowded_gradient_is_right(call, device, cpu)


@pytest.mark.parametrize("colour", [0, 1])
def test_offsets_that_lead_half_a_chessboard_to_one_place(device, cpu, colour):
    rows, columns = places = np.indices((200, 48))
    offset = np.where((rows + columns) % 2 == colour, 2.3 - places, 1e5)[None]
    arrays = {"input": normal(1, 1, 200, 48), "offset": offset, "weight": np.ones((1, 1, 1, 1))}
    assert_crowded_gradient_is_right(Call.of("deform_conv2d", **arrays), device, cpu)
