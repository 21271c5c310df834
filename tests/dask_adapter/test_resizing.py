"""Lazy interpolation and padding equal the call on the whole array, however it is chunked."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cupyops
import cupyops.dask
from tests.dask_adapter.chunking import both, draw, ints, random_chunks, seeds


def interpolation_options(rng, rank, mode):
    options = {"mode": mode}
    if rng.random() < 0.4:
        options["size"] = ints(rng, rank, 1, 20)
    else:
        scales = [0.2, 1 / 3, 0.5, 1, 1.05, 2, 3, rng.uniform(0.2, 3)]
        options["scale_factor"] = rng.choice(scales, rank).tolist()
        options["recompute_scale_factor"] = rng.random() < 0.3
    if mode in ("linear", "cubic"):
        options |= {"align_corners": rng.random() < 0.4, "antialias": rng.random() < 0.4}
    return options | ({"antialias": True} if mode == "lanczos" else {})


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "linear", "cubic", "lanczos", "area"])
def test_interpolation(device, mode):
    for seed in seeds(device, 30):
        rng, rank, spatial = draw(seed)
        x = rng.standard_normal((*ints(rng, 2, 1, 2), *spatial))
        x.flat[rng.integers(x.size)] = np.nan  # It shows which taps were read.
        options, chunks = interpolation_options(rng, rank, mode), random_chunks(rng, x.shape)
        with cupyops.using_config("memory_format", "channels_last" if seed % 2 else "contiguous"):
            (lazy,), (plain,) = both("interpolate", device, x, chunks, **options)
        assert_allclose(lazy, plain, 0, 1e-12, err_msg=f"seed {seed}", strict=True)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
@pytest.mark.parametrize("size", [70_001, 300_007, 2**20 + 7])
def test_far_positions_round_as_in_the_whole_array(cpu, mode, size):
    x = np.arange(100_003, dtype=np.int32)[None, None]
    (lazy,), (plain,) = both("interpolate", cpu, x, 30_000, size, mode=mode)
    assert_array_equal(lazy, plain, strict=True)


def test_nearest_pixels_where_a_block_would_round_otherwise(device):
    x = np.arange(2 * 3 * 26, dtype=np.uint8).reshape(1, 2, 3, 26)
    with cupyops.using_config("memory_format", "channels_last"):
        (lazy,), (plain,) = both("interpolate", device, x, 7, (5, 28))
    assert_array_equal(lazy, plain, strict=True)


@pytest.mark.parametrize("mode", ["linear", "area"])
def test_interpolation_of_float16(cpu, mode):
    x = np.random.default_rng(0).uniform(5e4, 6e4, (1, 2, 23, 31)).astype(np.float16)
    (lazy,), (plain,) = both("interpolate", cpu, x, 9, (5, 40), mode=mode)
    assert_allclose(lazy, plain, 1e-3, strict=True)


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular", "symmetric"])
def test_padding(device, mode):
    for seed in seeds(device):
        rng = np.random.default_rng(seed)
        shape = ints(rng, seed % 5 + 1, 1, (200, 20, 6, 4, 3)[seed % 5])
        x, amounts = rng.integers(100, size=shape, dtype=np.int16), []
        for n in shape[::-1][: rng.integers(1, len(shape), endpoint=True)]:
            longest = 300 if len(shape) < 3 and rng.random() < 0.5 else n + 2
            amounts += rng.integers(-((n - 1) // 2), longest, 2).tolist()
        options = {"mode": mode, "value": 7 if mode == "constant" else None}
        (lazy,), (plain,) = both("pad", device, x, random_chunks(rng, shape), amounts, **options)
        assert_array_equal(lazy, plain, f"seed {seed}", strict=True)


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "symmetric"])
@pytest.mark.parametrize("amounts", [(-9, 200), (200, -9), (-2, -3), (-7, 2), (1, -6)])
def test_cropping_all_that_there_was(cpu, mode, amounts):
    (lazy,), (plain,) = both("pad", cpu, np.arange(1, 6), 2, amounts, mode)
    assert_array_equal(lazy, plain, strict=True)


def test_padding_an_empty_axis(cpu):
    (lazy,), _ = both("pad", cpu, np.ones((2, 0)), 1, (1, 2), value=3)
    assert lazy.tolist() == [[3, 3, 3]] * 2


def test_long_padding_gets_chunks_of_its_own():
    x = da.ones(300, chunks=100)
    assert cupyops.dask.pad(x, (100, 250), "reflect").chunks == ((200, 100, 200, 100, 50),)
