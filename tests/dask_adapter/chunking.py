"""Cutting arrays into Dask arrays on either device, and putting results back together."""

import dask
import dask.array as da
import numpy as np


def random_chunks(rng, shape):
    """Cut each axis in up to three places. Chunks are uneven, and some are empty."""
    cuts = [np.sort(rng.integers(0, n, rng.integers(4), endpoint=True)) for n in shape]
    return tuple(tuple(np.diff([0, *at, n]).tolist()) for at, n in zip(cuts, shape, strict=True))


def chunked(device, array, chunks):
    meta = device.put(np.empty((0,) * array.ndim, array.dtype))
    return da.from_array(array, chunks=chunks).map_blocks(lambda x: device.put(x), meta=meta)


def whole(device, lazy):
    """Compute to a NumPy array, checking each chunk's device, shape and dtype on the way."""
    blocks = dask.compute(*lazy.to_delayed().ravel())
    slices = da.core.slices_from_chunks(lazy.chunks)
    result = np.empty(lazy.shape, lazy.dtype)
    for where, block in zip(slices, blocks, strict=True):
        assert (block.shape, block.dtype) == (result[where].shape, lazy.dtype)
        result[where] = device.get(block)
    return result


def assert_close(got, expected, message=""):
    np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5, err_msg=message, strict=True)
