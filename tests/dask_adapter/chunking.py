"""Cutting arrays into Dask arrays on either device, and putting results back together."""

import os

import dask
import dask.array as da
import numpy as np
from dask.core import flatten

import cupyops
import cupyops.dask


def draw(seed):
    """Give a generator, a rank and a spatial shape."""
    rng = np.random.default_rng(seed)
    rank = seed % 3 + 1
    return rng, rank, ints(rng, rank, 6, (30, 12, 8)[rank - 1])


def ints(rng, count, low, high):
    return tuple(rng.integers(low, high, count, endpoint=True).tolist())


def seeds(device, count=60):
    """Give fewer cases to CUDA, whose kernels are slow when they run on the host."""
    return range(
        int(os.environ.get("CUPYOPS_TEST_EXAMPLES", count if device.name == "cpu" else count // 10))
    )


def random_chunks(rng, shape):
    """Cut each axis in up to three places. Chunks are uneven, and some are empty."""
    cuts = [np.sort(rng.integers(0, n, rng.integers(4), endpoint=True)) for n in shape]
    return tuple(tuple(np.diff([0, *at, n]).tolist()) for at, n in zip(cuts, shape, strict=True))


def chunked(device, array, chunks):
    meta = device.put(np.empty((0,) * array.ndim, array.dtype))
    return da.from_array(array, chunks=chunks).map_blocks(lambda x: device.put(x), meta=meta)


def whole(device, lazy):
    """Compute to a NumPy array, checking each chunk's device, shape and dtype on the way."""
    blocks = dask.get(lazy.dask, list(flatten(lazy.__dask_keys__())))
    slices = da.core.slices_from_chunks(lazy.chunks)
    result = np.empty(lazy.shape, lazy.dtype)
    for where, block in zip(slices, blocks, strict=True):
        assert (block.shape, block.dtype) == (result[where].shape, lazy.dtype)
        result[where] = device.get(block)
    return result


def both(name, device, x, chunks, *arguments, **options):
    """Give the results of the lazy call and of the plain one, as lists of NumPy arrays."""

    def put(value):
        return device.put(value) if isinstance(value, np.ndarray) else value

    arguments, options = list(map(put, arguments)), {key: put(v) for key, v in options.items()}
    lazy = getattr(cupyops.dask, name)(chunked(device, x, chunks), *arguments, **options)
    plain = getattr(cupyops, name)(device.put(x), *arguments, **options)
    if not isinstance(lazy, tuple):
        lazy, plain = [lazy], [plain]
    return [whole(device, y) for y in lazy], [device.get(y) for y in plain]


def assert_close(got, expected, message=""):
    np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5, err_msg=message, strict=True)
