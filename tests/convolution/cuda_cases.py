"""Calls that reach the kernels and limits of convolution on the GPU."""

from tests.convolution.builders import conv, conv_transpose
from tests.cuda.spying import cuda_module


def tiled():
    for width, windows in cuda_module("convolution.direct").TILED_WINDOWS.items():
        for side, step in windows:
            options = {"groups": 2, "stride": step, "padding": side // 2}
            yield conv((2, 2 * width, 14, 23), 2 * width, (side, side), **options)


def other_kernels():
    yield conv((2, 2, 5, 6), 2, (2, 2), groups=2)


def many_planes(batch, channels):
    shape = (batch, channels, 2, 2)
    return {
        "depthwise": conv(shape, channels, (1, 2), groups=channels),
        "dense": conv(shape, 5, (2, 1)),
        "conv_transpose": conv_transpose(shape[:3], channels, (2,), groups=channels),
    }
