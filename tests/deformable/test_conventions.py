"""The conventions of deformable convolution."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.deformable import builders
from tests.operators.calls import Call
from tests.operators.checks import assert_close, derivative_values, gradients
from tests.operators.seeded import normal


def sample(image, *offsets):
    """Sample one channel at the given offsets from each pixel, through a 1×1 kernel of one."""
    image = np.asarray(image)
    return Call.of(
        f"deform_conv{image.ndim}d",
        input=image[None, None],
        offset=np.stack([np.broadcast_to(offset, image.shape) for offset in offsets])[None],
        weight=np.ones((1, 1, *[1] * image.ndim)),
    )


@pytest.mark.parametrize(
    ("y", "value", "slope"),
    [(-1, 0, 2), (0, 2, 14), (2, 128, -128), (3, 0, 0), (-0.5, 1, 2), (2.75, 32, -128), (-2, 0, 0)],
)
def test_the_input_extends_with_zeros_and_slopes_are_taken_rightward(
    device, dtype, y, value, slope
):
    call = sample([[2], [16], [128]], y - np.arange(3)[:, None], 0).astype(dtype)
    samples, grads = gradients(call, device)
    assert_array_equal(samples.ravel(), [value] * 3)
    assert_array_equal(grads["offset"][0, 0].ravel(), [slope] * 3)


@pytest.mark.parametrize("kernel", [(1, 2), (1, 1, 2)], ids=["2d", "3d"])
def test_offset_channels_run_by_group_then_tap_then_axis(device, kernel):
    rank, origin = len(kernel), (0,) * len(kernel)
    x = normal(1, 2, *(3,) * rank)
    call = builders.deform_conv(x.shape, 1, kernel, bias=False, offset_groups=2, mask=False)
    for channel, (group, tap, axis) in enumerate(np.ndindex(2, 2, rank)):
        offset, weight = np.zeros_like(call.inputs["offset"]), np.zeros((1, 2, *kernel))
        offset[0, channel], weight[0, group, ..., tap] = 1, 1
        (y,) = call.having(input=x, offset=offset, weight=weight).run(device)
        pixel = np.eye(rank, dtype=int)[axis] + (*origin[1:], tap)
        assert y[0, 0, *origin] == x[0, group, *pixel]


def test_the_mixed_second_derivative_is_not_zero(device):
    call = sample([[0, 0], [0, 1]], 0.25, 0.5)  # the first output is dy · dx
    _, operands = derivative_values(call, device, order=2)
    gy, c_offset = operands["cotangent 1 of result"], operands["cotangent 2 of offset"]
    nothing_else = {key: np.zeros_like(a) for key, a in operands.items() if "cotangent 2" in key}
    arrays = operands | nothing_else | {"cotangent 2 of offset": c_offset}
    results, _ = derivative_values(call, device, 2, arrays)
    assert_close(results["offset"][0, :, 0, 0], gy[0, 0, 0, 0] * c_offset[0, ::-1, 0, 0])


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_wide_images_lose_no_precision(device, dtype):
    stripes = np.arange(20_000)[None] % 2
    fraction = np.dtype(dtype).type(0.001)
    (y,) = sample(stripes, 0, fraction).astype(dtype).run(device)
    assert_close(y[0, 0, 0, -100::2], np.full(50, fraction))


@pytest.mark.parametrize("rank", [2, 3])
def test_a_nan_offset_makes_its_outputs_nan(device, dtype, rank):
    call = builders.deform_conv((2, 4, *(3,) * rank), 4, (2,) * rank, groups=2, offset_groups=2)
    call = call.astype(dtype)
    call.inputs["offset"][1, -1, *(1,) * rank] = np.nan
    y, grads = gradients(call, device)
    spoilt = np.zeros(y.shape, bool)
    spoilt[1, 2:, *(1,) * rank] = True
    assert_array_equal(np.isnan(y), spoilt)
    assert_close(y, call.expected()[0])
    assert all(np.isfinite(grads[key][0]).all() for key in ("input", "offset", "mask"))


@pytest.mark.parametrize(
    "far", [np.inf, -np.inf, 1e30, -1e30, 2.0**31, -(2.0**31), 2.0**32, 2.0**63]
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("rank", [2, 3])
def test_a_huge_offset_is_outside_the_input(device, dtype, rank, far):
    call = builders.deform_conv((1, 2, *(3,) * rank), 2, (1,) * rank, bias=False).astype(dtype)
    for axis, offsets in enumerate(np.moveaxis(call.inputs["offset"][0], 1, 0)):
        offsets[axis % rank] = far
    for order in (0, 1, 2):
        for key, values in derivative_values(call, device, order)[0].items():
            assert not values.any(), (order, key)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("pixel", [(0, 0), (2, 3), (4, 5)], ids=str)
def test_a_wild_pixel_reaches_only_the_cells_that_touch_it(device, dtype, value, pixel):
    image = normal(5, 6)
    image[pixel] = value
    offsets = np.floor(2 * normal(2, 5, 6)) + 0.5
    call = sample(image, *offsets).astype(dtype)
    (y,), (expected,) = call.run(device), call.expected()
    untouched = np.isfinite(expected)
    assert_array_equal(np.isfinite(y), untouched)
    assert_close(y[untouched], expected[untouched])


@pytest.mark.parametrize("rank", [2, 3])
def test_no_mask_is_a_mask_of_ones(device, rank):
    call = builders.deform_conv((2, 2, *(3,) * rank), 3, (2,) * rank, mask=False)
    ones = np.ones((2, 2**rank, *(2,) * rank))
    y, grads = gradients(call, device)
    y_masked, grads_masked = gradients(Call.of(call.name, **call.inputs, mask=ones), device)
    assert_close(y, y_masked)
    for key, grad in grads.items():
        assert_close(grad, grads_masked[key], what=key)
