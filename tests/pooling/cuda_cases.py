"""Calls that reach the kernels and limits of pooling on the GPU."""

import numpy as np

from tests.cuda.spying import cuda_module
from tests.pooling.builders import pool, unpool


def tiled():
    for depth, side, step in cuda_module("pooling.maximum_tiles").WINDOWS:
        window = {"kernel_size": (depth, side, side), "stride": (min(depth, step), step, step)}
        for indices in (False, True):
            yield pool("max_pool3d", (3, 5, 14, 23), return_indices=indices, **window)


def other_kernels():
    for name in ("adaptive_max_pool2d", "adaptive_avg_pool2d"):
        yield pool(name, (3, 24, 25), output_size=1)
    unpooling = unpool(2, (3, 4, 5), kernel_size=2)
    yield unpooling.having(indices=unpooling.constants["indices"].astype(np.int32))


def other_dtypes():
    for dtype in [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]:
        call = pool("adaptive_max_pool2d", (3, 24, 25), output_size=1, return_indices=True)
        yield call.having(input=np.abs(20 * call.inputs["input"]).astype(dtype))
    yield unpool(2, (3, 4, 5), kernel_size=2).astype(np.int8)


def many_planes(batch, channels):
    shape = (batch, channels, 2, 2)
    return {
        "max_pool": pool("max_pool2d", shape, kernel_size=2, return_indices=True),
        "adaptive_max_pool": pool("adaptive_max_pool2d", shape, output_size=1),
        "avg_pool": pool("avg_pool2d", shape, kernel_size=2),
        "max_unpool": unpool(1, shape[:3], kernel_size=2),
    }
