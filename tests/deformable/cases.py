"""What the tests of all operators need to know of deformable convolution."""

import itertools

from tests.deformable import builders
from tests.operators.example_sizes import KERNEL, dilated_window

TYPED_CALLS = [f"deform_conv{rank}d({{}}, {{}}, {{}}, {{}}, mask={{}})" for rank in (2, 3)]


def catalogue(batch):
    for rank in (2, 3):
        shape, kernel = (batch, 4, *(3, 3, 5)[-rank:]), KERNEL[-rank:]
        yield builders.deform_conv(
            shape, 2, kernel, groups=2, offset_groups=2, **dilated_window(rank)
        )
        if rank == 2:
            yield builders.deform_conv(shape, 3, kernel, bias=False, mask=False).labelled("v1")


def huge_calls(huge):
    """The offsets must fit the output, so these are built with their huge sizes."""
    for rank, value in itertools.product((2, 3), (2**28, 2**29 - 3, *huge[:2])):
        shape, kernel = (1, 2, *[3] * rank), (2,) * rank
        for names in (["stride"], ["stride", "padding"], ["stride", "padding", "dilation"]):
            yield builders.deform_conv(shape, 2, kernel, **dict.fromkeys(names, value))
