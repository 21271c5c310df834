"""Calls that reach the kernels and limits of pooling on the GPU."""

import numpy as np

from tests.cuda.spying import cuda_module
from tests.pooling.builders import pool, unpool


def tiled():
    for depth, side, step in cuda_module("pooling.maximum_tiles").WINDOWS:
        window = {"kernel_size": (depth, side, side), "stride": (min(depth, step), step, step)}
        # Strips serve the first. The second has more windows than cells in a row.
        yield pool("max_pool3d", (3, 5, 9, 22), **window)
        padding = [(0, 0), (0, 0), (side - 1, side - 1)]
        yield pool("max_pool3d", (3, 5, 9, 23), return_indices=True, padding=padding, **window)


def other_kernels():
    for name in ("adaptive_max_pool2d", "adaptive_avg_pool2d"):
        yield pool(name, (3, 24, 25), output_size=1)
    yield pool("adaptive_avg_pool2d", (70, 3, 4), output_size=1)
    for name in ("max_pool2d", "avg_pool2d"):
        yield pool(name, (2, 9, 50), kernel_size=(4, 33), stride=1, padding=(1, 16))
    unpooling = unpool(2, (3, 4, 5), kernel_size=2)
    yield unpooling.having(indices=unpooling.constants["indices"].astype(np.int32))


def other_dtypes():
    for dtype in [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]:
        call = pool("adaptive_max_pool2d", (3, 24, 25), output_size=1, return_indices=True)
        yield call.having(input=np.abs(20 * call.inputs["input"]).astype(dtype))
    sliding = pool("max_pool1d", (2, 70), kernel_size=33, stride=1, padding=16, return_indices=True)
    for call in (sliding, *tiled()):
        yield call.having(input=np.abs(20 * call.inputs["input"]).astype(np.uint8))
    yield unpool(2, (3, 4, 5), kernel_size=2).astype(np.int8)


def crowded():
    yield pool("max_pool2d", (1, 40, 40), kernel_size=21, stride=1, padding=10)


def many_planes(batch, channels):
    shape = (batch, channels, 2, 2)
    return {
        "max_pool": pool("max_pool2d", shape, kernel_size=2, return_indices=True),
        "adaptive_max_pool": pool("adaptive_max_pool2d", shape, output_size=1),
        "avg_pool": pool("avg_pool2d", shape, kernel_size=2),
        "max_unpool": unpool(1, shape[:3], kernel_size=2),
    }


def channels_last():
    shape, indexed = (2, 6, 7, 9), {"return_indices": True}
    long_window = {"kernel_size": 7, "stride": 1, "padding": 3}
    return {
        "max tiles": pool("max_pool2d", shape, kernel_size=3, stride=2, padding=1, **indexed),
        "max tiles, 3-D": pool("max_pool3d", (2, 3, 4, 5, 4), kernel_size=2),
        "max": pool("max_pool2d", shape, kernel_size=(2, 3), dilation=2, **indexed),
        "max, 3 channels": pool("adaptive_max_pool1d", (2, 3, 90), output_size=4),
        "max in few parts": pool("adaptive_max_pool2d", (2, 9, 7, 9), output_size=(1, 2)),
        "max in many parts": pool("adaptive_max_pool1d", (1, 5, 1100), output_size=2, **indexed),
        "average": pool("avg_pool2d", shape, kernel_size=3, padding=1, count_include_pad=False),
        "average in few parts": pool("adaptive_avg_pool2d", (3, 9, 7, 9), output_size=(1, 2)),
        "average in many parts": pool("adaptive_avg_pool1d", (1, 5, 1101), output_size=2),
        "global average": pool("adaptive_avg_pool2d", shape, output_size=1),
        "long max": pool("max_pool2d", (2, 3, 9, 11), **long_window, **indexed),
        "long average": pool("avg_pool2d", (2, 3, 9, 11), **long_window),
        "unpool": unpool(2, (2, 5, 3, 4), kernel_size=2),
    }
