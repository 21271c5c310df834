"""A kernel that runs slab by slab gives what it gives on the whole arrays."""

import math
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cupyops
from cupyops import cpu
from cupyops.core.geometry import (
    Average,
    input_shape,
    output_shape,
    sliding_window,
    spans,
    window_counts,
)
from cupyops.cpu.runtime import slabs

CHANNELS = 2


def random_windows(count):
    """Give windows with gaps, uneven padding, ceil mode, and outputs that read only padding."""
    rng = np.random.default_rng(0)
    while count:
        rank = int(rng.integers(1, 4))
        size = tuple(int(rng.choice([1, 2, 9, 40 if axis < 2 else 3])) for axis in range(rank))
        kernel, stride, dilation = (tuple(rng.integers(1, n, rank).tolist()) for n in (5, 5, 3))
        padding = tuple(map(tuple, rng.choice([0, 1, 2, 11], (rank, 2)).tolist()))
        output = window_counts(size, spans(kernel, dilation), stride, padding, rng.random() < 0.3)
        if min(output) > 0 and math.prod(output) < 1000:
            count -= 1
            yield sliding_window(size, output, kernel, stride, dilation, padding), count % 4


def taps(window):
    """Give each tap's number, with the indices of the inputs and outputs that it joins."""
    for number, tap in enumerate(np.ndindex(window.kernel), 1):
        reads = [
            np.arange(m) * step + t * gap - before
            for m, step, t, gap, before in zip(
                window.output, window.stride, tap, window.dilation, window.before, strict=True
            )
        ]
        inside = [
            np.flatnonzero((r >= 0) & (r < n)) for r, n in zip(reads, window.input, strict=True)
        ]
        inputs = [r[i] for r, i in zip(reads, inside, strict=True)]
        yield (
            number,
            (..., *np.ix_(*inputs[-window.rank :])),
            (..., *np.ix_(*inside[-window.rank :])),
        )


def correlate(x, window):
    assert x.shape[2:] == input_shape(window)
    y = np.zeros(x.shape[:2] + output_shape(window), int)
    for weight, inputs, outputs in taps(window):
        y[outputs] += weight * x[inputs]
    return y


def transposed(gy, window):
    assert gy.shape[2:] == output_shape(window)
    gx = np.zeros(gy.shape[:2] + input_shape(window), int)
    for weight, inputs, outputs in taps(window):
        gx[inputs] += weight * gy[outputs]
    return gx


def integers(batch, size):
    return np.random.default_rng(1).integers(1, 99, (batch, CHANNELS, *size))


@pytest.fixture(params=[1, 300])
def small_slabs(request, monkeypatch):
    monkeypatch.setattr(slabs, "SLAB_ELEMENTS", request.param)


def test_slabs_add_up_to_the_whole(small_slabs):
    cuts = 0
    for window, batch in random_windows(80):
        x, gy = integers(batch, input_shape(window)), integers(batch, output_shape(window))
        y, gx = np.zeros_like(gy), np.zeros_like(x)
        forward = slabs.by_outputs(window, batch, CHANNELS, CHANNELS)
        backward = slabs.by_inputs(window, batch, CHANNELS, CHANNELS)
        for part, inputs, outputs in forward:
            y[outputs] += correlate(x[inputs], part)
        for part, inputs, outputs in backward:
            gx[inputs] += transposed(gy[outputs], part)
        assert_array_equal(y, correlate(x, window), str(window))
        assert_array_equal(gx, transposed(gy, window), str(window))
        for part, _, _ in forward + backward:
            assert min(part.input + part.output) > 0 <= min(part.before + part.after)
        cuts += len(forward) > batch > 0 and len(backward) > batch
    assert cuts > 5


@pytest.mark.parametrize("count_padding", [False, True])
def test_averages_keep_their_divisors(small_slabs, count_padding):
    for kernel, stride, padding in (3, 2, 1), (3, 1, 1), (2, 3, 0), (5, 3, 2):
        geometry = (kernel,) * 2, (stride,) * 2
        pairs = ((padding, padding),) * 2
        output = window_counts((60, 6), *geometry, pairs, ceil_mode=True)
        window = sliding_window((60, 6), output, *geometry, (1, 1), pairs)
        x = integers(2, (60, 6)).astype(float)
        whole, y = np.zeros((2, 2, CHANNELS, *output))
        cpu.avg_pool(x, Average(window, count_padding), whole)
        for part, inputs, outputs in slabs.by_outputs(window, 2, CHANNELS, CHANNELS):
            cpu.avg_pool(x[inputs], Average(part, count_padding), y[outputs])
        assert_allclose(y, whole, rtol=1e-14)


@pytest.mark.parametrize("cut", [slabs.by_outputs, slabs.by_inputs])
@pytest.mark.parametrize(("batch", "size"), [(100, (28, 28)), (2, (500, 500)), (1, (1, 900, 300))])
def test_slabs_are_about_as_large_as_intended(cut, batch, size):
    ones = (1,) * len(size)
    window = sliding_window(size, size, (3,) * len(size), ones, ones, ((1, 1),) * len(size))
    x = np.broadcast_to(0, (batch, 32, *size))
    sizes = [x[inputs].size + x[outputs].size for _, inputs, outputs in cut(window, batch, 32, 32)]
    assert slabs.SLAB_ELEMENTS / 2 < np.median(sizes) <= max(sizes) < 1.2 * slabs.SLAB_ELEMENTS
    assert sum(sizes) < 1.1 * 2 * x.size


@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_convolution_never_converts_a_large_view_whole(dtype):
    x = np.broadcast_to(np.arange(3000).astype(dtype), (1, 1, 3000, 3000))
    tracemalloc.start()
    try:
        y = cupyops.conv2d(x, np.ones((1, 1, 3, 3), np.float32), stride=3)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (y == 9 * np.arange(1, 3000, 3)).all()
    assert peak < x.nbytes / 3
