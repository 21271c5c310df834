"""grid_sample and its derivatives, in every mode, at every edge and in each rank."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.operators.checks import assert_close, assert_derivative_is_right, gradients
from tests.operators.formats import ChannelsLast
from tests.operators.seeded import normal
from tests.sampling import builders
from tests.sampling.builders import MODES, PADDING_MODES, along_a_row, in_pixels, whole_positions

# Each axis has one, two and three pixels in turn, which is fewer than the cubic's taps.
SHAPES = {
    2: [(2, 1, 1, 2), (1, 3, 2, 3), (1, 17, 3, 1), (1, 2, 6, 5)],
    3: [(2, 1, 1, 2, 3), (1, 3, 2, 3, 1), (1, 17, 3, 1, 2), (1, 2, 5, 4, 6)],
}
every_rank = pytest.mark.parametrize("rank", [2, 3])
every_edge = pytest.mark.parametrize("padding_mode", PADDING_MODES)
both_alignments = pytest.mark.parametrize("align_corners", [False, True])


@every_rank
@both_alignments
@every_edge
@pytest.mark.parametrize("mode", MODES)
def test_values_and_gradients(device, mode, padding_mode, align_corners, rank):
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    for shape in SHAPES[rank]:
        call = builders.grid_sample(shape, (2, 3, 7)[-rank:], **options)
        assert_derivative_is_right(call, device, order=1)
        narrow = call.astype("float32")
        (expected,) = narrow.expected()
        upstream = normal(*expected.shape).astype(np.float32)
        y, exact = gradients(narrow.astype("float64"), device, upstream)
        assert_close(y, expected)
        for form in narrow, ChannelsLast.like(narrow):
            y, grads = gradients(form, device, upstream)
            assert_close(y, expected, what=repr(form))
            for key, grad in grads.items():
                assert_close(grad, exact[key], floor=1, what=f"{key} of {form!r}")


@every_rank
@pytest.mark.parametrize("order", [2, 3])
@pytest.mark.parametrize(("padding_mode", "align_corners"), builders.EDGES)
@pytest.mark.parametrize("mode", MODES[1:])
def test_higher_orders(device, mode, padding_mode, align_corners, order, rank):
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    shape = (1, 2, *(2, 3, 5)[-rank:])
    call = builders.grid_sample(shape, (1, 4, 5)[-rank:], **options)
    assert_derivative_is_right(call, device, order)


@pytest.mark.parametrize("mode", MODES[1:])
def test_the_third_order_with_many_channels(device, mode):
    call = builders.grid_sample((2, 19, 4, 5), (2, 3), mode=mode)
    assert_derivative_is_right(ChannelsLast.like(call), device, order=3)


def test_the_cubics_fourth_order(device):
    call = builders.grid_sample((1, 2, 4, 5), (2, 3), mode="bicubic", normalized=False)
    assert_derivative_is_right(call, device, order=4)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("nearest", [0, 0]),
        ("bilinear", [8, 0, 0]),
        ("bicubic", [10.5, -6, -60, 0]),  # of 8 · (0.75 t + 1.5 t² - 1.25 t³), at t = 0.5
    ],
)
def test_derivatives_along_one_axis_end_in_zero(device, mode, expected):
    call = along_a_row([0, 0, 8, 0], [1.5], mode=mode)
    x, grid = device.put(call.inputs["input"]), cupyops.Variable(device.put(call.inputs["grid"]))
    (result,), found = call({"input": x, "grid": grid}), []
    for _ in expected:
        (gradient,) = cupyops.grad([result], [grid], enable_double_backprop=True)
        result = (0 * grid if gradient is None else gradient)[..., 0]
        found.append(device.get(result).item())
    assert found == expected


def slopes_from_the_right(call):
    """Four values in one cell give a cubic's slope, exactly."""
    grid, slopes = call.inputs["grid"], []
    for step in np.eye(grid.shape[-1]) / 4:
        values = [call.having(grid=grid + n * step).expected()[0][:, 0] for n in range(4)]
        slopes.append(np.tensordot([-11, 18, -9, 2], values, 1) * 4 / 6)
    return np.stack(slopes, axis=-1)


@pytest.mark.parametrize("normalized", [False, True])
@every_rank
@both_alignments
@every_edge
@pytest.mark.parametrize("mode", MODES[1:])
def test_slopes_at_whole_positions_are_taken_rightward(
    device, mode, padding_mode, align_corners, rank, normalized
):
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    spans = np.array([1, 2, 4][-rank:])  # powers of two, so that normalising rounds nothing
    size = tuple(spans + align_corners)
    call = in_pixels(normal(*size), whole_positions(size, beyond=3), **options)
    grid, expected = call.inputs["grid"], slopes_from_the_right(call)
    if (mode, padding_mode) == ("bilinear", "border"):
        expected[grid == 0] = 0
    if normalized:
        call = call.having(grid=builders.normalized(grid, size, align_corners), normalized=True)
        expected *= spans[::-1] / 2
    for dtype in "float32", "float64":
        assert_close(gradients(call.astype(dtype), device)[1]["grid"], expected)


@every_rank
def test_nearest_sampling_has_no_slope(device, rank):
    call = builders.grid_sample(SHAPES[rank][-1], (3,) * rank, mode="nearest")
    assert_array_equal(gradients(call, device)[1]["grid"], np.zeros_like(call.inputs["grid"]))
