"""The conventions of grid_sample."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.operators.checks import FLOATS, assert_close, assert_matches_reference, gradients
from tests.operators.formats import ChannelsLast
from tests.operators.seeded import normal
from tests.sampling import builders
from tests.sampling.builders import EDGES, MODES, along_a_row, in_pixels, whole_positions

LABELS = ["bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))]
every_edge = pytest.mark.parametrize(("padding_mode", "align_corners"), EDGES)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("position", [(2, 1), (3, 2, 1)], ids=str)
def test_coordinates_run_against_the_array_order(device, mode, position):
    x = normal(*[4] * len(position))
    (y,) = in_pixels(x, [position], mode=mode).run(device)
    assert y.item() == x[position[::-1]]


@pytest.mark.parametrize(
    ("align_corners", "expected"),
    [(True, [2, 6, 16]), (False, [1, 6, 8]), (None, [1, 6, 8])],
)
def test_where_minus_one_and_one_lie(device, dtype, align_corners, expected):
    call = along_a_row([2, 4, 8, 16], [-1, 0, 1], normalized=True, align_corners=align_corners)
    with warnings.catch_warnings(action="error"):
        assert_array_equal(call.astype(dtype).run(device)[0].ravel(), expected)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("padding_mode", "align_corners", "expected"),
    [
        ("zeros", False, "0000000 123 0000000"),
        ("border", False, "1111111 123 3333333"),
        ("reflection", False, "1123321 123 3211233"),
        ("reflection", True, "2321232 123 2123212"),
        ("circular", False, "3123123 123 1231231"),
        ("circular", True, "3123123 123 1231231"),
    ],
)
def test_what_lies_beyond_the_image(device, mode, padding_mode, align_corners, expected):
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    (y,) = along_a_row([1, 2, 3], np.arange(-7, 10), **options).run(device)
    assert y.ravel().tolist() == list(map(int, expected.replace(" ", "")))


def test_halves_go_to_the_even_pixel(device, dtype):
    call = along_a_row([1, 2, 3, 4], np.arange(-2, 5) + 0.5, mode="nearest").astype(dtype)
    assert_array_equal(call.run(device)[0].ravel(), [0, 1, 1, 3, 3, 0, 0])


@every_edge
@pytest.mark.parametrize("size", [(1, 2), (3, 4), (2, 5, 3)], ids=str)
def test_halves_beyond_the_image_go_where_their_images_do(
    device, size, padding_mode, align_corners
):
    options = {"mode": "nearest", "padding_mode": padding_mode, "align_corners": align_corners}
    call = in_pixels(normal(*size), whole_positions(size, beyond=6) + 0.5, **options)
    for dtype in "float32", "float64":
        call = call.astype(dtype)
        assert_array_equal(call.run(device)[0], call.expected()[0])


def test_the_cubic_is_keyss_with_three_quarters(device, dtype):
    call = along_a_row([0, 0, 256, 0, 0], [0.25, 0.5, 1.25, 1.5, 2.25, 3.25], mode="bicubic")
    assert_array_equal(call.astype(dtype).run(device)[0].ravel(), [-9, -24, 67, 152, 225, -27])


def test_the_cubic_clamps_each_tap_and_not_the_position(device):
    call = along_a_row([0, 32, 0], [-0.5, -1], mode="bicubic", padding_mode="border")
    assert_array_equal(call.run(device)[0].ravel(), [-3, 0])


@every_edge
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", [(2, 1, 5, 19), (1, 20, 3, 4), (1, 2, 3, 4, 5)], ids=str)
def test_the_identity_is_exact_even_beside_nan(device, shape, mode, padding_mode, align_corners):
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    x, size = normal(*shape), shape[2:]
    x = np.select([x > 1.5, x < -1.8, x < -1.4], [np.nan, np.inf, -np.inf], x)
    grid = np.broadcast_to(whole_positions(size).reshape(*size, -1), (len(x), *size, len(size)))
    call = builders.grid_sample(shape, size, normalized=False, **options).having(input=x, grid=grid)
    for dtype in FLOATS:
        upstream = x[..., ::-1].astype(dtype)
        y, grads = gradients(call.astype(dtype), device, upstream)
        assert_array_equal(y, x.astype(dtype), strict=True)
        assert_array_equal(grads["input"], upstream, strict=True)


@every_edge
@pytest.mark.parametrize("mode", MODES[1:])
@pytest.mark.parametrize("channels", [1, 20])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_wild_pixel_reaches_only_the_samples_that_touch_it(
    device, value, channels, mode, padding_mode, align_corners
):
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    call = builders.grid_sample((2, channels, 9, 8), (9, 11), **options).astype("float32")
    call.inputs["input"][0, 0, 0, 0] = call.inputs["input"][1, -1, -1, -1] = value
    (y,), (expected,) = call.run(device), call.expected()
    untouched = np.isfinite(expected)
    assert_array_equal(np.isfinite(y), untouched)
    assert_close(y[untouched], expected[untouched])


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("shape", [(2, 1, 5, 7), (1, 19, 3, 4, 5)], ids=str)
def test_label_maps_keep_every_bit(device, shape, labels):
    low, high = (0, 1) if labels == "bool" else (np.iinfo(labels).min, np.iinfo(labels).max)
    # Neighbours at both ends of the range, which a detour through floats would merge.
    values = np.array([low, low + 1, high // 2, high // 2 + 1, high - 1, high], labels)
    x = np.random.default_rng(0).choice(values, shape)
    for (padding_mode, align_corners), dtype in zip(EDGES, FLOATS * 2, strict=False):
        options = {"padding_mode": padding_mode, "align_corners": align_corners}
        call = builders.grid_sample(shape, (2, 3, 13)[2 - len(shape) :], mode="nearest", **options)
        call = call.astype(dtype).having(input=x)
        assert_matches_reference(call, device)
        assert_matches_reference(ChannelsLast.like(call), device)


def test_a_label_map_may_follow_a_grid_that_is_being_learnt(device):
    call = builders.grid_sample((1, 1, 3, 4), (5, 6), mode="nearest")
    call = call.having(input=np.arange(12, dtype=np.uint8).reshape(1, 1, 3, 4))
    arrays = call.put(device)
    (y,) = call(arrays | {"grid": cupyops.Variable(arrays["grid"])})
    assert not y.requires_grad
    assert_array_equal(device.get(y), call.expected()[0], strict=True)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("shape", "output"),
    [
        ((0, 2, 3, 4), (2, 3)),
        ((2, 0, 3, 4), (2, 3)),
        ((2, 2, 3, 4), (0, 3)),
        ((2, 20, 3, 4), (2, 0)),
        ((1, 0, 2, 3, 4), (1, 2, 3)),
        ((1, 2, 2, 3, 4), (1, 0, 3)),
    ],
    ids=str,
)
def test_empty_axes_give_an_empty_result_and_zero_gradients(device, shape, output, mode):
    call = builders.grid_sample(shape, output, mode=mode).astype("float32")
    y, grads = gradients(call, device)
    assert y.shape == (*shape[:2], *output)
    for key, grad in grads.items():
        assert_array_equal(grad, np.zeros_like(call.inputs[key]), strict=True)


@pytest.mark.parametrize("channels", [1, 5])
def test_nearest_keeps_the_sign_of_zero(device, dtype, channels):
    x, grid = np.full((1, channels, 1, 1), -0.0, dtype), np.zeros((1, 1, 1, 2), dtype)
    y = cupyops.grid_sample(device.put(x), device.put(grid), "nearest")
    assert np.signbit(device.get(y)).all()
