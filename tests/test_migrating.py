"""The manual's recipes for DCNv3 and DCNv4, and its tables of mmcv's and SciPy's calls."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import cupyops
from cupyops.gradient_check import check_backward
from tests import documents
from tests.operators.seeded import normal

GROUPS, CHANNELS = 3, 2
WINDOW = {"kernel": 3, "stride": 1, "pad": 1, "dilation": 1, "offset_scale": 1}
WINDOWS = [
    {},
    {"stride": 2, "pad": 0, "offset_scale": 2.0},
    {"dilation": 2, "pad": 3, "offset_scale": 0.5, "remove_center": True},
    {"kernel": 2, "dilation": 3, "offset_scale": 1.5},
]
EDGES = {
    "grid-constant": ("zeros", False),
    "nearest": ("border", False),
    "reflect": ("reflection", False),
    "grid-mirror": ("reflection", False),
    "mirror": ("reflection", True),
    "grid-wrap": ("circular", False),
}
each_rank = pytest.mark.parametrize("size", [(5, 7), (4, 5, 7)], ids=str)


@pytest.fixture(scope="module")
def page():
    return SimpleNamespace(**documents.run_page(documents.ROOT / "docs" / "migrating.md"))


def tent(position, size):
    """Give each pixel's weight in a linear sample."""
    return np.maximum(1 - np.abs(np.arange(size) - position), 0)


def direct_dcn(x, offset, mask, kernel, stride, pad, dilation, offset_scale, remove_center=False):
    """Walk each output's taps, reading the flat offsets and masks in turn."""
    batch, height, width, _ = x.shape
    y = np.zeros((*mask.shape[:3], GROUPS * CHANNELS))
    offsets, masks, half = iter(offset.flat), iter(mask.flat), dilation * (kernel - 1) // 2
    for n, row, column, group in np.ndindex(batch, *mask.shape[1:3], GROUPS):
        channels = slice(group * CHANNELS, (group + 1) * CHANNELS)
        for across, down in itertools.product(range(kernel), repeat=2):
            if remove_center and across == down == kernel // 2:
                continue
            dx, dy = next(offsets), next(offsets)
            px = column * stride - pad + half + offset_scale * (across * dilation - half + dx)
            py = row * stride - pad + half + offset_scale * (down * dilation - half + dy)
            weights = next(masks) * np.outer(tent(py, height), tent(px, width))
            y[n, row, column, channels] += np.tensordot(weights, x[n, :, :, channels])
    return y


def dcn_operands(kernel, stride, pad, dilation, offset_scale, remove_center=False):
    size = np.array([5, 7])
    output = (size + 2 * pad - dilation * (kernel - 1) - 1) // stride + 1
    points = GROUPS * (kernel**2 - remove_center)
    shapes = (2, *size, GROUPS * CHANNELS), (2, *output, 2 * points), (2, *output, points)
    return [normal(*shape, seed=seed) for seed, shape in enumerate(shapes)]


def packed(offset, mask):
    """Lay out DCNv4's one array, padded with values that must not be read."""
    groups = [a.reshape(*a.shape[:3], GROUPS, -1) for a in (offset, mask)]
    flat = np.concatenate(groups, axis=-1).reshape(*mask.shape[:3], -1)
    return np.pad(flat, [(0, 0)] * 3 + [(0, -flat.shape[-1] % 8)], constant_values=np.nan)


@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-12), (np.float32, 5e-5)])
@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_dcnv3_and_dcnv4(page, window, dtype, error):
    x, offset, mask = (a.astype(dtype) for a in dcn_operands(**WINDOW | window))
    expected = direct_dcn(*(a.astype(float) for a in (x, offset, mask)), **WINDOW | window)
    v3 = page.dcnv3(x, offset, mask, GROUPS, **window)
    assert_allclose(v3, expected.astype(dtype), rtol=0, atol=error, strict=True)
    assert_array_equal(page.dcnv4(x, packed(offset, mask), GROUPS, **window), v3, strict=True)


def test_dcnv4_takes_variables(page):
    x, offset, mask = dcn_operands(**WINDOW)
    operands = [x, np.nan_to_num(packed(offset, mask))]
    check_backward(lambda *arrays: page.dcnv4(*arrays, GROUPS), operands)


def test_point_sample_has_0_and_1_at_the_images_sides(page):
    x, points = normal(2, 3, 5, 7), 0.5 + 0.4 * normal(2, 9, 2)
    y = page.point_sample(x, points)
    for n, point in np.ndindex(2, 9):
        px, py = points[n, point] * (7, 5) - 0.5
        assert_allclose(y[n, :, point], tent(py, 5) @ x[n] @ tent(px, 7), atol=1e-12)


def sampled(page, a, coordinates, *options):
    grid = page.grid_from_scipy(np.asarray(coordinates, float))
    return cupyops.grid_sample(a[None, None], grid, *options, normalized=False)[0, 0]


@each_rank
@pytest.mark.parametrize(("order", "mode"), [(0, "nearest"), (1, "bilinear")])
@pytest.mark.parametrize("edge", EDGES)
def test_map_coordinates(page, size, order, mode, edge):
    a, coordinates = normal(*size), 2 + 5 * normal(len(size), *size, seed=1)
    expected = ndimage.map_coordinates(a, coordinates, order=order, mode=edge)
    assert_allclose(sampled(page, a, coordinates, mode, *EDGES[edge]), expected, atol=1e-12)


@each_rank
def test_affine_transform_with_a_cval(page, size):
    rank, a, output = len(size), normal(*size), (3, 1, 6)[-len(size) :]
    matrix, offset = np.eye(rank) + 0.4 * normal(rank, rank, seed=1), normal(rank, seed=2)
    expected = ndimage.affine_transform(
        a, matrix, offset, output, order=1, mode="grid-constant", cval=9
    )
    grid = page.grid_from_affine(matrix, offset, output)
    y = cupyops.grid_sample(a[None, None] - 9, grid, normalized=False) + 9
    assert_allclose(y[0, 0], expected, atol=1e-12)


@each_rank
@pytest.mark.parametrize("zoom", [0.65, 2.2])
@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"order": 1}, {"mode": "linear", "align_corners": True}),
        ({"order": 1, "mode": "nearest", "grid_mode": True}, {"mode": "linear"}),
        ({"order": 0, "mode": "nearest", "grid_mode": True}, {"mode": "nearest-exact"}),
    ],
    ids=["corners", "sides", "nearest"],
)
def test_zoom(size, zoom, theirs, ours):
    a = normal(*(n | 1 for n in size))  # In odd sizes, no position lies between two pixels.
    y = cupyops.interpolate(a[None, None], [round(n * zoom) for n in a.shape], **ours)
    assert_allclose(y[0, 0], ndimage.zoom(a, zoom, **theirs), atol=1e-12)


@pytest.mark.parametrize(
    ("x", "theirs", "their_value", "ours", "our_value"),
    [
        (0.5, {"order": 0}, 0, ("nearest",), 4),
        (-0.25, {"order": 1}, 0, ("bilinear",), 3),
        (4.5, {"order": 1, "mode": "wrap"}, 2, ("bilinear", "circular"), 2.5),
        (2, {"order": 3}, 6, ("bicubic",), 6),
        (2, {"order": 3, "prefilter": False}, 4, ("bicubic",), 6),
    ],
    ids=["halves", "constant", "wrap", "prefiltered", "blurred"],
)
def test_where_scipy_differs(page, x, theirs, their_value, ours, our_value):
    a, coordinates = np.array([[4.0, 0, 6, 0, 1]]), [[[0]], [[x]]]
    assert_allclose(ndimage.map_coordinates(a, coordinates, **theirs), their_value)
    assert_allclose(sampled(page, a, coordinates, *ours), our_value)
