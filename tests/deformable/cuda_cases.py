"""Calls that reach the kernels and limits of deformable convolution on the GPU."""

from tests.deformable.builders import deform_conv


def other_kernels():
    for rank in (2, 3):
        yield deform_conv((2, 8, *(4,) * rank), 3, (2,) * rank)
        yield deform_conv((2, 3, *(6,) * rank), 3, (1,) * rank, stride=6)


def crowded():
    yield deform_conv((1, 2, 6, 6), 2, (3, 3), padding=1)
    yield deform_conv((1, 2, 3, 3, 3), 2, (2, 2, 2))


def many_planes(batch, channels):
    return {"deform_conv": deform_conv((batch, channels, 2, 2), 1, (1, 1), stride=2)}


def channels_last():
    return {
        "deformable": deform_conv((2, 6, 4, 6), 5, (2, 2), offset_groups=3),
        "deformable groups": deform_conv((2, 6, 4, 5), 4, (2, 2), groups=2),
        "deformable, vectors": deform_conv((2, 8, 3, 3, 4), 3, (2, 1, 2), mask=False),
    }
