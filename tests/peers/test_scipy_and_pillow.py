"""Sampling and resizing against SciPy, Pillow and NumPy, in the modes that correspond."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from scipy import ndimage

from tests.operators.calls import Call
from tests.operators.checks import assert_close
from tests.operators.seeded import normal
from tests.sampling import builders

# SciPy's cubic is a B-spline, so only the lower orders correspond.
ORDERS = {"nearest": 0, "bilinear": 1}
SCIPY_MODES = {
    ("zeros", False): "grid-constant",
    ("border", False): "nearest",
    ("reflection", False): "reflect",
    ("reflection", True): "mirror",
    ("circular", False): "grid-wrap",
}
NUMPY_MODES = {
    "constant": "constant",
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
    "symmetric": "symmetric",
}


@pytest.mark.parametrize("size", [(9, 14), (2, 3), (4, 7, 5)], ids=str)
@pytest.mark.parametrize(("padding_mode", "align_corners"), SCIPY_MODES)
@pytest.mark.parametrize("mode", ORDERS)
def test_grid_sample_is_map_coordinates(device, mode, padding_mode, align_corners, size):
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    call = builders.grid_sample(
        (1, 1, *size), (4, 9, 11)[-len(size) :], normalized=False, **options
    )
    image, coordinates = call.inputs["input"][0, 0], np.moveaxis(call.inputs["grid"][0], -1, 0)
    edge = SCIPY_MODES[padding_mode, align_corners]
    expected = ndimage.map_coordinates(image, coordinates[::-1], order=ORDERS[mode], mode=edge)
    assert_close(call.run(device)[0][0, 0], expected)


@pytest.mark.parametrize(
    ("size", "output"),
    [((9,), (32,)), ((33,), (8,)), ((7, 13), (16, 4)), ((3, 5, 9), (8, 4, 16))],
    ids=str,
)
@pytest.mark.parametrize(
    ("mode", "align_corners"), [("linear", False), ("linear", True), ("nearest-exact", None)]
)
def test_interpolate_is_zoom(device, mode, align_corners, size, output):
    image, order = normal(*size), int(mode == "linear")
    options = {"size": output, "mode": mode, "align_corners": align_corners}
    (y,) = Call.of("interpolate", input=image[None, None], **options).run(device)
    zoom = np.divide(output, size)
    expected = ndimage.zoom(image, zoom, order=order, mode="nearest", grid_mode=not align_corners)
    assert_close(y[0, 0], expected)


@pytest.mark.parametrize(
    ("size", "output"),
    [
        ((64, 97), (16, 30)),
        ((40, 11), (7, 29)),
        ((5, 6), (17, 12)),
        ((33, 300), (33, 2)),
        ((4, 1), (2, 1)),
        ((19, 23), (1, 1)),
    ],
    ids=str,
)
@pytest.mark.parametrize("mode", ["bilinear", "bicubic", "lanczos"])
def test_antialias_is_pillows(device, mode, size, output):
    image = normal(*size).astype(np.float32) + 1
    expected = Image.fromarray(image).resize(output[::-1], Image.Resampling[mode.upper()])
    assert expected.mode == "F"
    call = Call.of("interpolate", input=image[None, None], size=output, mode=mode, antialias=True)
    assert_close(call.astype("float32").run(device)[0][0, 0], expected)


@pytest.mark.parametrize(
    ("shape", "pairs"),
    [
        ((5,), [(13, 22)]),
        ((1, 2), [(3, 2), (5, 6)]),
        ((2, 3, 4, 5), [(0, 0), (0, 0), (1, 3), (4, 0)]),
        ((2, 3, 2, 3, 4), [(1, 0), (0, 4), (2, 2), (1, 1), (9, 3)]),
    ],
    ids=str,
)
@pytest.mark.parametrize("mode", NUMPY_MODES)
def test_pad_is_numpys(device, mode, shape, pairs):
    amounts = np.ravel(pairs[::-1]).tolist()
    for dtype in "float16", "float64", "int8", "bool":
        x = (30 * normal(*shape)).clip(0).astype(dtype)
        (y,) = Call("pad", {"input": x}, {"pad": amounts, "mode": mode}).run(device)
        assert_array_equal(y, np.pad(x, pairs, NUMPY_MODES[mode]), strict=True)
