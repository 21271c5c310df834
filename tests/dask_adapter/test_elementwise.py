"""Lazy activations, softmax and concatenation equal the call on the whole array."""

import itertools

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cupyops
import cupyops.dask
from tests.dask_adapter.chunking import both, chunked, draw, random_chunks, seeds, whole

PLAIN = "exp gelu hardsigmoid hardswish log relu relu6 sigmoid silu softplus sqrt tanh"
CALLS = [(name,) for name in PLAIN.split()] + [("leaky_relu", 0.3), ("elu", 2), ("gelu", "tanh")]


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_activations(device, call):
    x = np.linspace(-8, 8, 35, dtype=np.float32).reshape(5, 7)
    (lazy,), (plain,) = both(call[0], device, x, ((2, 0, 3), (6, 1)), *call[1:])
    assert_allclose(lazy, plain, 1e-6, strict=True)


def test_an_activation_of_a_scalar():
    assert cupyops.dask.relu(da.ones(5, chunks=2).sum()).compute() == 5


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax_along_any_axis(device, name):
    for seed in seeds(device, 30):
        rng, rank, shape = draw(seed)
        dtype, bound = [(np.float16, 2e-3), (np.float32, 1e-5), (np.float64, 1e-12)][seed // 3 % 3]
        x, axis = rng.normal(100, 10, shape).astype(dtype), int(rng.integers(-rank, rank))
        (lazy,), (plain,) = both(name, device, x, random_chunks(rng, shape), axis)
        tiny = np.finfo(dtype).smallest_subnormal
        assert_allclose(lazy, plain, bound, tiny, err_msg=f"seed {seed}", strict=True)


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize("chunks", [(1, 1, 1), (1, 2), (2, 1)])
def test_softmax_of_ties_tails_and_infinities(device, name, chunks):
    x = np.float32(list(itertools.product([-np.inf, -50, 0, 3e38, np.inf, np.nan], repeat=3)))
    (lazy,), (plain,) = both(name, device, x, (len(x), chunks))
    assert_allclose(lazy, plain, 1e-6, strict=True)


def test_concatenation(device):
    for seed in seeds(device, 30):
        rng, rank, shape = draw(seed)
        axis, arrays = int(rng.integers(-rank, rank)), []
        for dtype in np.float32, np.int16, np.float16:
            sizes = list(shape)
            sizes[axis] = rng.integers(5)
            arrays.append(rng.integers(100, size=sizes).astype(dtype))
        inputs = [chunked(device, x, random_chunks(rng, x.shape)) for x in arrays[:2]]
        lazy = cupyops.dask.concatenate([*inputs, device.put(arrays[2])], axis)
        assert_array_equal(whole(device, lazy), np.concatenate(arrays, axis), strict=True)


def test_concatenation_cuts_no_slivers():
    up, skip = da.ones((2, 24), chunks=(2, 8)), da.ones((3, 26), chunks=(3, 9))
    assert cupyops.dask.concatenate([up, skip[:, 1:-1]]).chunks == ((2, 3), (8, 8, 8))
