"""Lazy pooling and convolution equal the call on the whole array, however the array is chunked."""

import dask.array as da
import numpy as np
import pytest

import cupyops
import cupyops.dask
from tests.dask_adapter.chunking import (
    assert_close,
    both,
    chunked,
    draw,
    ints,
    random_chunks,
    seeds,
    whole,
)

PADDING_MODES = ("reflect", "circular", "replicate", "symmetric", "zeros")
ACTIVATIONS = (None, "relu", ("leaky_relu", 0.2), "silu")


def pooling_options(rng, rank, dilation):
    kernel = ints(rng, rank, 1, 3)
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
    options = {"kernel_size": kernel, "stride": ints(rng, rank, 1, 4)}
    if rng.random() < 0.2:
        return {**options, "padding": "same"}
    padding = tuple(ints(rng, 2, 0, span - 1) for span in spans)
    return {**options, "padding": padding, "ceil_mode": bool(rng.integers(2))}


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
            "padding_mode": PADDING_MODES[seed // 3 % 5] if seed % 2 else "zeros",
            "activation": ACTIVATIONS[seed % 4],
        }
        chunks = random_chunks(rng, x.shape)
        lazy, plain = both(f"conv{rank}d", device, x, chunks, w, *bias, **options)
        assert_close(lazy[0], plain[0], f"seed {seed}")


def test_transposed_convolution(device):
    for seed in seeds(device):
        rng, rank, spatial = draw(seed)
        groups, inputs, outputs = ints(rng, 3, 1, 2)
        x = rng.standard_normal((*ints(rng, seed % 2, 1, 3), groups * inputs, *spatial), np.float32)
        w = rng.standard_normal((groups * inputs, outputs, *ints(rng, rank, 1, 4)), np.float32)
        stride, dilation = ints(rng, rank, 1, 4), ints(rng, rank, 1, 3)
        options = {
            "bias": rng.standard_normal(groups * outputs, np.float32) if seed % 4 else None,
            "stride": stride,
            "padding": tuple(
                ints(rng, 2, 0, min(2 * step, n // 3))
                for step, n in zip(stride, spatial, strict=True)
            ),
            "output_padding": rng.integers(np.maximum(stride, dilation)).tolist(),
            "dilation": dilation,
            "groups": groups,
            "activation": ACTIVATIONS[seed % 4],
        }
        chunks = random_chunks(rng, x.shape)
        lazy, plain = both(f"conv_transpose{rank}d", device, x, chunks, w, **options)
        assert_close(lazy[0], plain[0], f"seed {seed}")


@pytest.mark.parametrize("name", ["conv2d", "conv_transpose2d"])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_a_residual_may_have_any_chunks(device, name, batch):
    rng = np.random.default_rng(0)
    x, r = rng.standard_normal((2, *batch, 2, 9, 11), np.float32)
    w = device.put(rng.standard_normal((2, 2, 3, 3), np.float32))
    options = {"padding": 1, "activation": "relu"}
    expected = getattr(cupyops, name)(device.put(x), w, residual=device.put(r), **options)
    x = chunked(device, x, (*batch, 2, 4, 6))
    residuals = [chunked(device, r, chunks) for chunks in (x.chunks, random_chunks(rng, r.shape))]
    for residual in *residuals, device.put(r), cupyops.Variable(device.put(r)):
        y = getattr(cupyops.dask, name)(x, w, residual=residual, **options)
        assert y.chunks == x.chunks
        assert_close(whole(device, y), device.get(expected))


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


def test_a_plain_operator_points_to_the_adapter():
    with pytest.raises(TypeError, match=r"got a Dask array; the operators in cupyops\.dask"):
        cupyops.max_pool1d(da.ones(4), 2)
