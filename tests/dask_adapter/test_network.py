"""One network, given either module, gives the same result."""

import dask.array as da
import numpy as np
import pytest

import cupyops
import cupyops.dask
from cupyops.core import packing
from cupyops.core.layouts import is_channels_last
from tests.dask_adapter.chunking import chunked, whole

KERNELS = {
    "first": (4, 2, 3, 3, 3),
    "second": (4, 4, 3, 3, 3),
    "middle": (8, 4, 3, 3, 3),
    "bottom": (8, 8, 3, 3, 3),
    "up": (8, 4, 2, 2, 2),
    "merge": (4, 8, 3, 3, 3),
    "head": (3, 4, 1, 1, 1),
}


def volume_and_weights(dtype, wrap, put=np.asarray):
    rng = np.random.default_rng(0)
    weights = {
        name: wrap(put(rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(dtype)))
        for name, shape in KERNELS.items()
    }
    weights["norm"] = [put(vector) for vector in rng.uniform(0.5, 1, (4, 4)).astype(dtype)]
    return rng.standard_normal((1, 2, 13, 21, 18)).astype(dtype), weights


def unet(ops, x, weights):
    with ops.no_backprop_mode():
        x = ops.conv3d(x, weights["first"], padding=1, padding_mode="reflect")
        x = ops.relu(ops.batch_norm(x, *weights["norm"]))
        skip = ops.conv3d(x, weights["second"], padding=1, activation="silu", residual=x)
        middle = ops.conv3d(ops.max_pool3d(skip, 2), weights["middle"], padding="same")
        middle = ops.leaky_relu(ops.instance_norm(middle))
        x = ops.conv3d(middle, weights["bottom"], stride=2, padding=1, activation="gelu")
        x = middle + ops.interpolate(x, middle.shape[2:], mode="trilinear")
        x = ops.pad(ops.conv_transpose3d(x, weights["up"], stride=2), (0, 0, 0, 1, 1, 0))
        x = ops.conv3d(ops.concatenate([x, skip], axis=1), weights["merge"])
        x = ops.group_norm(x, 2, *weights["norm"][2:]) + skip[..., 1:-1, 1:-1, 1:-1]
        return ops.softmax(ops.conv3d(x, weights["head"]), axis=1)


@pytest.mark.parametrize(
    ("dtype", "wrap", "memory_format", "chunks", "bound"),
    [
        (np.float32, np.asarray, "contiguous", 8, 1e-5),
        (np.float32, cupyops.Variable, "channels_last", (1, 1, (1, 12), (9, 2, 10), 18), 1e-5),
        (np.float16, cupyops.PackedWeight, "channels_last", 11, 2e-3),
        (np.float64, cupyops.PackedWeight, "contiguous", -1, 1e-13),
    ],
)
def test_unet(dtype, wrap, memory_format, chunks, bound):
    x, weights = volume_and_weights(dtype, wrap)
    with cupyops.dask.using_config("memory_format", memory_format):
        lazy = unet(cupyops.dask, da.from_array(x, chunks), weights)
        expected = unet(cupyops, x, weights)
    got, expected = lazy.compute(), getattr(expected, "array", expected)
    assert (got.shape, got.dtype) == (expected.shape, dtype)
    error = np.linalg.norm(got.astype(float) - expected) / np.linalg.norm(expected.astype(float))
    assert error < bound


def test_unet_on_cupy_chunks(gpu):
    x, weights = volume_and_weights(np.float32, cupyops.PackedWeight, gpu.put)
    x = x[..., :5, :5, :12]
    lazy = unet(cupyops.dask, chunked(gpu, x, 8), weights)
    expected = unet(cupyops, x, volume_and_weights(np.float32, np.asarray)[1])
    np.testing.assert_allclose(whole(gpu, lazy), expected, 0, 1e-5, strict=True)


def test_an_empty_batch_goes_through():
    x, weights = volume_and_weights(np.float32, np.asarray)
    assert unet(cupyops.dask, da.from_array(x[:0], 11), weights).compute().shape == (
        0,
        3,
        11,
        19,
        16,
    )


@pytest.mark.parametrize("mode", ["nearest", "area", "linear"])
def test_chunks_keep_the_memory_format(mode):
    ops, x = cupyops.dask, da.ones((1, 3, 16, 16), chunks=8)
    with ops.using_config("memory_format", "channels_last"):
        resized = ops.interpolate(x, 22, mode=mode)
        joined = ops.relu(ops.concatenate([resized, ops.pad(x, (3, 3, 2, 4))], axis=1))
        results = resized, joined, ops.instance_norm(x), ops.softmax(joined, 1)
    for y in results:
        assert all(is_channels_last(chunk.compute()) for chunk in y.to_delayed().ravel())


def test_a_plain_weight_is_packed_once_for_all_chunks(monkeypatch):
    kept, keep = [], packing.Forms.keep
    monkeypatch.setattr(packing.Forms, "keep", lambda *a: kept.append(a[1]) or keep(*a))
    with cupyops.using_config("memory_format", "channels_last"):
        y = cupyops.dask.conv2d(
            da.ones((4, 32, 8, 8), chunks=(1, -1, -1, -1)), np.ones((32, 32, 1, 1))
        )
    y.compute(scheduler="synchronous")
    assert len(kept) == 1
