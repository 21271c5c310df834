"""Lazy normalisation uses the statistics of the whole array, however it is chunked."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cupyops
import cupyops.dask
from tests.dask_adapter.chunking import assert_close, both, draw, ints, random_chunks, seeds


@pytest.mark.parametrize("name", ["batch_norm", "instance_norm", "group_norm"])
def test_values(device, name):
    for seed in seeds(device, 30):
        rng, _, spatial = draw(seed)
        groups, width = ints(rng, 2, 1, 3)
        x = rng.normal(3, 2, (seed % 4, groups * width, *spatial)).astype(np.float32)
        mean, var, weight, bias = rng.uniform(0.5, 2, (4, groups * width)).astype(np.float32)
        options = {"weight": weight if seed % 3 else None, "bias": bias if seed % 5 else None}
        if name == "group_norm":
            options["num_groups"] = groups
        elif name == "batch_norm":
            options |= {"running_mean": mean, "running_var": var}
        elif seed % 7 == 2:
            options |= {"running_mean": mean, "running_var": var, "use_input_stats": False}
        (lazy,), (plain,) = both(name, device, x, random_chunks(rng, x.shape), eps=0.1, **options)
        assert_close(lazy, plain, f"seed {seed}")


@pytest.mark.parametrize(
    ("dtype", "mean", "bound"),
    [
        (np.float16, 1e3, 2e-3),
        (np.float16, 3e4, 2e-3),
        (np.float32, 1e4, 1e-6),
        (np.float64, 1e4, 1e-11),
    ],
)
@pytest.mark.parametrize("groups", [2, 4])
def test_a_mean_far_beyond_the_deviation(device, dtype, mean, bound, groups):
    rng = np.random.default_rng(0)
    deviation = max(1, 2 * np.spacing(dtype(mean)))
    x = rng.normal(mean, deviation, (1, 4, 20, 30)) + np.linspace(0, deviation, 30)
    x, weight = x.astype(dtype), np.full(4, 2, np.promote_types(dtype, np.float32))
    (lazy,), _ = both("group_norm", device, x, (1, 3, 7, 11), groups, weight, eps=0)
    z = x.astype(np.float64).reshape(groups, -1)
    exact = (2 * (z - z.mean(1, keepdims=True)) / z.std(1, keepdims=True)).reshape(x.shape)
    assert lazy.dtype == dtype
    assert np.linalg.norm(lazy - exact) < bound * np.linalg.norm(exact)


def test_statistics_of_many_chunks(cpu):
    x = np.random.default_rng(0).standard_normal((1, 1, 11, 30)).cumsum(-1)
    (lazy,), (plain,) = both("instance_norm", cpu, x, (1, 1, 1, 1))
    assert_allclose(lazy, plain, 0, 1e-12, strict=True)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_constant_group_gives_the_bias_beside_one_that_is_not_finite(cpu, dtype, bad):
    x, bias = np.full((1, 6, 17), 0.1, dtype), np.arange(6, dtype=dtype)
    x[0, 4, 16] = bad
    (lazy,), _ = both("group_norm", cpu, x, (1, 2, 5), 2, bias=bias)
    assert_array_equal(lazy[0].T, [[0, 1, 2, np.nan, np.nan, np.nan]] * 17)


def test_vectors_may_be_variables_or_dask_arrays():
    rng = np.random.default_rng(0)
    x, (mean, var, weight, bias) = rng.random((2, 4, 5)), rng.random((4, 4))
    vectors = da.from_array(mean, 3), var, cupyops.Variable(weight), da.from_array(bias, 1)
    lazy = cupyops.dask.batch_norm(da.from_array(x, 3), *vectors)
    expected = cupyops.batch_norm(x, mean, var, weight, bias)
    var[:] = weight[:] = 0
    assert_close(lazy.compute(), expected)


def test_an_image_waits_only_for_its_own_groups():
    def fail(block, block_id):
        assert block_id[:2] == (0, 1)
        return block

    x = da.ones((2, 4, 6), chunks=(1, 2, 3)).map_blocks(fail, meta=np.ones((0, 0, 0)))
    assert not cupyops.dask.group_norm(x, 2).blocks[0, 1].compute().any()
