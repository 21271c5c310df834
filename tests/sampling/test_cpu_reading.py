"""The CPU's shortcuts to pixels, in the interior and in views, give the bits of the general way."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.operators.layouts import layouts
from tests.sampling.builders import EDGES, MODES, grid_sample

pytestmark = pytest.mark.cpu


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("size", [(9, 50), (6, 7, 50)], ids=str)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_sample_is_the_same_whatever_its_neighbours_in_the_grid(mode, size, dtype):
    """Whole and half positions lie on NaN pixels' doorsteps, and reach the interior's bounds."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((1, 2, *size)).astype(dtype)
    x[rng.random(x.shape) < 0.01] = np.nan
    places = rng.integers(-2, 2 * np.array(size[::-1]) + 2, (300, len(size))) / 2
    places[::3] += rng.random((100, len(size))) / 2
    together = places.repeat(16, axis=0).astype(dtype).reshape(*[1] * len(size), -1, len(size))
    apart = together.copy()
    apart[..., 1::2, :] = -9
    for padding_mode, align_corners in EDGES:
        options = mode, padding_mode, align_corners
        y, expected = (
            cupyops.grid_sample(x, grid, *options, normalized=False)[..., ::2]
            for grid in (together, apart)
        )
        assert_array_equal(y, expected)
        if mode == "nearest":
            labels = np.arange(x.size).reshape(x.shape)
            y, expected = (
                cupyops.grid_sample(image, together, *options, normalized=False)
                for image in (labels, labels.astype(dtype))
            )
            assert_array_equal(y, expected)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", [(2, 3, 40, 41), (2, 2, 17, 18, 19)], ids=str)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_few_samples_of_any_layout(cpu, mode, shape, dtype):
    call = grid_sample(shape, (*[1] * (len(shape) - 3), 19), mode=mode).astype(dtype)
    x, grid = call.inputs["input"], call.inputs["grid"].astype(np.result_type(dtype, "f4"))

    def outcome(image):
        positions = cupyops.Variable(grid)
        y = cupyops.grid_sample(image, positions, mode)
        return y.array, cupyops.grad([y], [positions])[0].array

    y, gradient = outcome(x.astype(grid.dtype))
    for lay in layouts(cpu):
        if lay.__name__ != "channels_last" or dtype == "float16":  # or it has loops of its own
            actual = outcome(lay(cpu, x))
            assert_array_equal(actual[0], y.astype(dtype), lay.__name__)
            assert_array_equal(actual[1], gradient, lay.__name__)


@pytest.mark.parametrize(
    ("dtype", "mode"), [("f2", "bicubic"), (">f4", "bilinear"), (">u2", "nearest")]
)
def test_a_small_grid_converts_none_of_the_rest_of_a_huge_view(dtype, mode):
    x = np.broadcast_to(np.arange(2000).astype(dtype), (1, 1, 2**20, 2000))
    grid = np.stack(np.meshgrid(np.arange(50, dtype="f4"), np.full(9, 1e6, "f4")), axis=-1)[None]
    tracemalloc.start()
    try:
        y = cupyops.grid_sample(x, grid, mode, normalized=False)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (y == np.arange(50)).all()
    assert peak < 2**20
