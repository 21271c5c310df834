"""Calls that reach the kernels and limits of convolution on the GPU."""

from tests.convolution.builders import conv, conv_transpose, with_epilogue
from tests.cuda.spying import cuda_module
from tests.operators.calls import Call
from tests.operators.formats import ChannelsLast
from tests.operators.seeded import normal


def tiled():
    for width, windows in cuda_module("convolution.direct").TILED_WINDOWS.items():
        for side, step in windows:
            options = {"groups": 2, "stride": step, "padding": side // 2}
            yield conv((2, 2 * width, 14, 23), 2 * width, (side, side), **options)


def dense():
    # On a small card, the first takes the large tile, and its gradient the narrow one.
    yield conv((2, 3, 5, 6), 40, (2, 2))
    yield with_epilogue(conv((1, 17, 64), 3, (1,)), "relu")


def other_kernels():
    yield conv((2, 2, 5, 6), 2, (2, 2), groups=2)
    yield with_epilogue(conv((2, 17, 64), 3, (1,)), "relu6")
    yield ChannelsLast.like(conv((2, 17, 3), 5, (2,)))
    # With no terms there is no implicit product, so the epilogue has a launch of its own.
    yield Call.of("linear", input=normal(2, 0), weight=normal(3, 0), bias=normal(3))


def many_planes(batch, channels):
    shape = (batch, channels, 2, 2)
    return {
        "depthwise": conv(shape, channels, (1, 2), groups=channels),
        "dense": conv(shape, 5, (2, 1)),
        "conv_transpose": conv_transpose(shape[:3], channels, (2,), groups=channels),
    }


def channels_last():
    calls = {
        "depthwise": conv((2, 5, 10, 4), 5, (3, 3), padding=1, groups=5),
        "depthwise, strided": conv((2, 3, 3, 6, 7), 6, (2, 5, 5), stride=2, padding=2, groups=3),
        "narrow groups": conv((2, 8, 5, 6), 16, (3, 3), stride=2, padding=1, groups=2),
        "untiled": conv((2, 6, 5, 6), 9, (2, 3), dilation=(2, 1), groups=3),
        "untiled transpose": conv_transpose((2, 6, 5), 9, (3,), stride=2, groups=3),
        "dense": conv((2, 18, 4, 5), 17, (2, 3), stride=(1, 2), padding=1),
        "dense groups": conv((2, 34, 7), 18, (2,), groups=2),
        "dense transpose": conv_transpose((2, 17, 2, 3), 18, (2, 2), stride=2),
        "few channels": conv((2, 3, 6, 7), 19, (2, 2)),
        "pointwise": conv((2, 18, 8, 9), 17, (1, 1)),
        "pointwise groups": conv((2, 34, 3, 3), 10, (1, 1), groups=2),
    }
    return {name: with_epilogue(call, "leaky_relu") for name, call in calls.items()}
