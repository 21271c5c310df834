"""Calls that reach each tile of deformable convolution on the CPU, and each way of sharing work."""

from tests.cpu.edges import around
from tests.deformable.builders import deform_conv
from tests.operators.formats import ChannelsLast, Formatted


def tile_edges():
    for n in around(8, 16, 48, 96):
        yield deform_conv((2, 3, 1, n), 4, (1, 2), padding=((0, 0), (0, 1)))
    for n in around(16, 32, 64):
        yield deform_conv((1, n, 4, 5), n // 2, (2, 2))
    for n in around(4096):
        yield deform_conv((1, 2, 1, n), 2, (1, 2), stride=40)
    for groups, offset_groups in (48, 1), (16, 2), (6, 3), (6, 4):  # narrow groups are joined
        yield deform_conv(
            (2, 48, 7, 7), 2 * groups, (2, 2), groups=groups, offset_groups=offset_groups
        )
    yield deform_conv((1, 132, 3, 4, 4), 6, (2, 1, 2), groups=3, offset_groups=2)
    for n in around(32):
        yield ChannelsLast.like(deform_conv((2, n, 8, 9), n // 2, (2, 2)))
    yield ChannelsLast.like(deform_conv((1, 2, 1, 4097), 2, (1, 2), stride=40))
    joined = deform_conv((2, 48, 7, 7), 32, (2, 2), groups=16, offset_groups=2)
    yield from (ChannelsLast.like(joined), ChannelsLast.like(joined, "contiguous"))
    yield Formatted.like(joined)


def shared_out():
    yield deform_conv((1, 70, 20, 20), 9, (3, 3), padding=1)
    yield deform_conv((1, 24, 6, 8, 8), 6, (3, 3, 3), padding=1, offset_groups=2)
    yield ChannelsLast.like(deform_conv((1, 70, 12, 12), 9, (3, 3), padding=1))
