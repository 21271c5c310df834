"""Each lazy operator equals the call on the whole array, however the array is chunked."""

import dask
import dask.array as da
import numpy as np
import pytest

import cupyops
import cupyops.dask
from tests.dask_adapter.chunking import assert_close, chunked, random_chunks, whole


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def draw(seed):
    """Give a generator, a rank and a spatial shape."""
    rng = np.random.default_rng(seed)
    rank = seed % 3 + 1
    return rng, rank, ints(rng, rank, 6, (30, 12, 8)[rank - 1])


def ints(rng, count, low, high):
    return tuple(rng.integers(low, high, count, endpoint=True).tolist())


def seeds(device):
    """Give fewer cases to CUDA, whose kernels are slow when they run on the host."""
    return range(60 if device.name == "cpu" else 6)


def pooling_options(rng, rank, dilation):
    kernel = ints(rng, rank, 1, 3)
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
    options = {"kernel_size": kernel, "stride": ints(rng, rank, 1, 4)}
    if rng.random() < 0.2:
        return {**options, "padding": "same"}
    padding = tuple(ints(rng, 2, 0, span - 1) for span in spans)
    return {**options, "padding": padding, "ceil_mode": bool(rng.integers(2))}


def both(name, device, x, chunks, *operands, **options):
    """Give the results of the lazy call and of the plain one, as lists of NumPy arrays."""
    operands = [device.put(operand) for operand in operands]
    lazy = getattr(cupyops.dask, name)(chunked(device, x, chunks), *operands, **options)
    plain = getattr(cupyops, name)(device.put(x), *operands, **options)
    if not isinstance(lazy, tuple):
        lazy, plain = [lazy], [plain]
    return [whole(device, y) for y in lazy], [device.get(y) for y in plain]


def test_max_pooling_is_exact_and_its_indices_are_global(device):
    for seed in seeds(device):
        rng, rank, spatial = draw(seed)
        # Few distinct values make ties, which must fall as they do in the whole array.
        x = rng.integers(4, size=ints(rng, seed % 2, 1, 3) + spatial).astype(np.float32)
        x[rng.random(x.shape) < 0.05] = np.nan
        dilation = ints(rng, rank, 1, 2)
        options = {**pooling_options(rng, rank, dilation), "dilation": dilation}
        for indices in (False, True):
            chunks = random_chunks(rng, x.shape)
            lazy, plain = both(
                f"max_pool{rank}d", device, x, chunks, return_indices=indices, **options
            )
            for got, expected in zip(lazy, plain, strict=True):
                np.testing.assert_array_equal(got, expected, f"seed {seed}", strict=True)


def test_average_pooling(device):
    for seed in seeds(device):
        rng, rank, spatial = draw(seed)
        x = rng.standard_normal(ints(rng, seed % 2, 1, 3) + spatial, np.float32)
        options = pooling_options(rng, rank, (1,) * rank)
        options["count_include_pad"] = bool(rng.integers(2))
        options["divisor_override"] = 7 if seed % 5 == 0 else None
        lazy, plain = both(f"avg_pool{rank}d", device, x, random_chunks(rng, x.shape), **options)
        assert_close(lazy[0], plain[0], f"seed {seed}")


def test_convolution(device):
    for seed in seeds(device):
        rng, rank, spatial = draw(seed)
        groups, inputs, outputs = ints(rng, 3, 1, 2)
        x = rng.standard_normal((*ints(rng, seed % 2, 1, 3), groups * inputs, *spatial), np.float32)
        w = rng.standard_normal((groups * outputs, inputs, *ints(rng, rank, 1, 3)), np.float32)
        bias = [rng.standard_normal(len(w), np.float32)] if seed % 4 else []
        options = {
            "stride": ints(rng, rank, 1, 4),
            "padding": tuple(ints(rng, 2, 0, 6) for _ in spatial) if seed % 5 else "same",
            "dilation": ints(rng, rank, 1, 2),
            "groups": groups,
        }
        chunks = random_chunks(rng, x.shape)
        lazy, plain = both(f"conv{rank}d", device, x, chunks, w, *bias, **options)
        assert_close(lazy[0], plain[0], f"seed {seed}")


def test_windows_that_see_only_padding(device):
    x, w = np.ones((1, 5), np.float32), np.ones((1, 1, 1), np.float32)
    lazy, _ = both("conv1d", device, x, ((1,), (1,) * 5), w, w[0, 0], stride=8, padding=10)
    assert lazy[0].tolist() == [[1, 1, 1, 1]]

    options = {"kernel_size": (2, 1), "stride": 1, "padding": (1, 0), "dilation": (2, 1)}
    (y, indices), _ = both("max_pool2d", device, x, ((1,), (2, 3)), return_indices=True, **options)
    assert y.tolist() == [[-np.inf] * 5]
    assert indices.tolist() == [[-1] * 5]


def test_window_wider_than_many_chunks():
    x = np.random.default_rng(0).permutation(40).astype(np.uint8)
    y, indices = cupyops.dask.max_pool1d(da.from_array(x, chunks=2), 40, return_indices=True)
    assert (y.dtype, y.compute().tolist()) == (np.uint8, [39])
    assert indices.compute().tolist() == [x.argmax()]


def test_indices_beyond_32_bits():
    side = 2**17
    x = da.zeros((side, side), chunks=((side - 4, 4),) * 2, dtype=np.uint8)
    _, indices = cupyops.dask.max_pool2d(x, 2, return_indices=True)
    assert indices[-1, -1].compute() == (side - 2) * side + side - 2


def test_byte_swapped_chunks_give_native_results():
    x = np.arange(12, dtype=np.dtype(np.int16).newbyteorder())
    y = cupyops.dask.max_pool1d(da.from_array(x, chunks=5), 4)
    assert y.dtype == y.compute().dtype == np.int16
    assert y.compute().tolist() == [3, 7, 11]


def test_empty_batch():
    y = cupyops.dask.conv2d(da.zeros((0, 2, 6, 6), chunks=3), np.ones((3, 2, 3, 3)))
    assert y.compute().shape == (0, 3, 4, 4)


def test_weights_may_be_dask_arrays():
    rng = np.random.default_rng(0)
    x, w, bias = (rng.standard_normal(shape) for shape in [(2, 9), (3, 2, 3), (3,)])
    lazy = cupyops.dask.conv1d(*(da.from_array(array, chunks=2) for array in (x, w, bias)))
    assert_close(lazy.compute(), cupyops.conv1d(x, w, bias))
