"""Loading and storing give NumPy's values, whatever the layouts, the dtypes and the tiles."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cupyops.core.dtypes import working_dtype
from cupyops.core.layouts import is_channels_last
from cupyops.cpu.runtime import boundary
from cupyops.cpu.runtime.copying import copy
from tests.operators import layouts
from tests.operators.seeded import normal


def some_channels(device, array):
    """Lie as one part of a channels-last concatenation does."""
    return layouts.channels_last(device, np.concatenate([array, array], 1))[:, : array.shape[1]]


def one_per_channel(device, array):
    return np.broadcast_to(array[:, :, :1, :1].copy(), array.shape)


WRITABLE = [layouts.contiguous, layouts.channels_last, layouts.fortran, some_channels]
SHAPES = [
    *((2, channels, 5, 7) for channels in (1, 2, 3, 4, 5, 16, 17)),
    (3, 9, 1, 2),
    (3, 9, 3, 1),
    (1, 1, 1, 1),
    (0, 3, 2, 2),
    (2, 65, 17, 19),
    (1, 3, 91, 93),
    (1, 400, 7, 7),
]


@pytest.mark.parametrize(
    ("given", "wanted"),
    [*itertools.product(["f2", "f4", "f8"], repeat=2), *[(t, t) for t in ("i4", "i8", "u1")]],
)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_copies_between_any_two_layouts(cpu, set_threads, shape, given, wanted):
    set_threads(3)
    values = np.abs(20 * normal(*shape)).astype(given)
    for read in (layouts.contiguous, some_channels, one_per_channel, *layouts.layouts(cpu)):
        source = read(cpu, values)
        for write in (*WRITABLE, layouts.reversed_axes, layouts.byte_swapped):
            target = write(cpu, np.full(shape, 255, wanted))
            copy(source, target)
            assert np.array_equal(target, source.astype(wanted)), (read, write)
            if write is some_channels and target.size:
                assert (target.base == 255).sum() == target.size


def test_integers_keep_bits_that_would_be_signalling_nans(cpu):
    for dtype, first in ("u4", 0x7F800001), ("u8", 0x7FF0000000000001):
        for channels in (2, 3, 9):
            source = np.arange(first, first + channels * 33, dtype=dtype).reshape(1, channels, 33)
            target = layouts.channels_last(cpu, np.zeros_like(source))
            copy(source, target)
            assert_array_equal(target, source)


def test_every_float16_is_widened_and_every_tie_rounded_as_numpy_does():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    assert_array_equal(boundary.load(halves), halves.astype(np.float32), strict=True)
    finite = np.sort(halves[np.isfinite(halves)]).astype(np.float32)
    ties = np.append((finite[1:] + finite[:-1]) / 2, np.float32([65520, 1e9, np.inf, np.nan]))
    values = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    result = np.empty(values.shape, np.float16)
    boundary.store(values, result)
    with np.errstate(over="ignore"):
        assert_array_equal(result, values.astype(np.float16))


@pytest.mark.parametrize("shape", [(2, 3, 4), (1, 5, 4, 3), (2, 1, 3, 3), (2, 3, 2, 4, 5)], ids=str)
def test_channels_last_is_copied_only_if_need_be(cpu, dtype, shape):
    for lay in (layouts.contiguous, some_channels, *layouts.layouts(cpu)):
        x = lay(cpu, normal(*shape).astype(dtype))
        ready = is_channels_last(x) and x.flags.aligned and x.dtype == working_dtype(x.dtype)
        loaded, staged = boundary.load_channels_last(x), boundary.stage_channels_last(x)
        assert_array_equal(loaded, x)
        for array in (loaded, staged):
            assert (array.shape, array.dtype) == (shape, working_dtype(x.dtype))
            assert is_channels_last(array)
            assert (array is x) == ready
    assert boundary.load_channels_last(None) is boundary.stage_channels_last(None) is None
