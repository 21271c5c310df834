"""The kernels of `Sample` and `SampleGrads`, which choose a method and present the arrays to it."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.dtypes import working_dtype
from cupyops.core.sampling import Sampling
from cupyops.cpu.runtime.boundary import load, load_channels_last, store
from cupyops.cpu.sampling import gathering, scattering

# From here on, a channels-last copy of a C-ordered input pays, unless its samples are sparse.
MANY_CHANNELS = 4
# Attention's heads lie side by side, so each uses few of the cache's sets. From this many reads of
# each pixel on, it pays to copy them apart.
MANY_READS = 8
# An input that the loops cannot take as it is has only its samples converted, if those read no
# more than one in this many of its elements.
SPARSE = 4
# Other copies are made of whole images, with about this many elements at a time.
COPIED_ELEMENTS = 2**20
# More points than this to one query could break the error bound in float32.
LONGEST_SUM = 1024


def sample(x: Array, positions: Array, weights: Array | None, how: Sampling, y: Array) -> None:
    """Fill `y` with the samples."""
    if positions.size == 0:
        y.fill(0)
    elif x.dtype.kind != "f":
        gathering.sample_labels(how, x, positions, y)
    elif how.attention and math.prod(positions.shape[3:5]) > LONGEST_SUM and x.itemsize < 8:
        precise = np.empty(y.shape)
        x, positions, weights = (np.asarray(array, float) for array in (x, positions, weights))
        sample(x, positions, weights, how, precise)
        store(precise, y)
    else:
        with _result_as_map(y, how) as samples:
            for arguments in _by_images(how, x, positions, weights, samples):
                gathering.sample(how, *arguments)


def sample_grads(
    x: Array,
    positions: Array,
    weights: Array | None,
    gy: Array,
    how: Sampling,
    gx: Array | None,
    gpositions: Array | None,
    gweights: Array | None,
) -> None:
    """Fill the gradients that are not None."""
    if gy.size == 0 or positions.size == 0:
        for result in (gx, gpositions, gweights):
            if result is not None:
                result.fill(0)
        return
    gy = _as_map(gy, how)
    if gpositions is not None or gweights is not None:
        for arguments in _by_images(how, x, positions, weights, gy, gpositions, gweights):
            gathering.query_grads(how, *arguments)
    if gx is not None:
        with _result_as_map(gx, how) as sums:
            scattering.input_grad(how, positions, weights, gy, sums)


def _as_map(array: Array, how: Sampling) -> Array:
    """Give attention's values or samples the axes of a grid's: (N, heads * C, pixels)."""
    return array.reshape(*array.shape[:2], -1).swapaxes(1, 2) if how.attention else array


@contextlib.contextmanager
def _result_as_map(result: Array, how: Sampling) -> Iterator[Array]:
    if result.flags.c_contiguous or not how.attention:
        yield _as_map(result, how)
    else:  # reshaping it might copy it
        dense = np.empty(result.shape, result.dtype)
        yield _as_map(dense, how)
        store(dense, result)


def _has_plain_pixels(x: Array) -> bool:
    return bool(x.dtype == working_dtype(x.dtype) and np.moveaxis(x, 1, -1).flags.c_contiguous)


def _by_images(
    how: Sampling, x: Array, positions: Array, *others: Array | None
) -> Iterator[tuple[Any, ...]]:
    """Cut a call into runs of images, so that any copy of the input is small and still in cache.

    Each run comes as whether its vectors lie across channels, and then its arrays.
    """
    reads = positions.size // how.rank * how.taps**how.rank * x.shape[3 if how.attention else 1]
    innermost = how.attention or (x.shape[1] > 1 and x.strides[1] == x.itemsize)
    across_channels = innermost or (x.shape[1] >= MANY_CHANNELS and reads >= x.size)
    is_sparse = not how.attention and SPARSE * reads <= x.size
    if is_sparse and not (innermost and _has_plain_pixels(x)):
        yield False, x, positions, *others
        return
    loaded = load_channels_last if across_channels else load
    step = max(COPIED_ELEMENTS * len(x) // x.size, 1)
    for start in range(0, len(x), step):
        run = slice(start, start + step)
        images, rest = x[run], [a if a is None else a[run] for a in (positions, *others)]
        if how.attention and reads >= MANY_READS * x.size:
            images = load(images.swapaxes(1, 2)).reshape(-1, x.shape[1], x.shape[3])
        yield across_channels, loaded(_as_map(images, how)), *rest
