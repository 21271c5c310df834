"""Calls that reach each tile, block and band of sampling on the CPU, and each way to share work."""

from tests.cpu.edges import around
from tests.operators.formats import ChannelsLast, Formatted
from tests.sampling.builders import EDGES, MODES, affine_grid, grid_sample, ms_deform_attn


def tile_edges():
    for n in around(4, 8, 16, 256):  # vectors and tiles of queries
        yield grid_sample((2, 2, 5, 7), (1, n))
        yield ms_deform_attn(1, [(3, 4)], 2, 3, n, 1)
    for n in around(4, 16, 32, 64):  # blocks of channels, and where they take over from positions
        yield grid_sample((2, n, 4, 5), (3, 6))
    for points in around(4, 8):  # corners that are summed together
        yield ms_deform_attn(2, [(3, 4), (2, 2)], 2, 37, 3, points)
    yield ms_deform_attn(1, [(2, 3, 4), (1, 2, 2), (3, 1, 2)], 3, 8, 17, 1)
    yield grid_sample((1, 1100, 2, 3), (2, 19))  # the shortest tiles
    yield grid_sample((2, 9, 20, 20), (2, 3))  # too sparse for a copy
    yield grid_sample((3, 2, 512, 513), (2, 9))  # a few images at a time
    for width in around(256):  # bands
        yield grid_sample((1, 17, 64, width), (20, 30), smooth=True)
    yield ms_deform_attn(2, [(2, 2), (128, 130)], 1, 17, 270, 2)
    for mode in MODES:
        for padding_mode, align_corners in EDGES[::2]:  # taps that are neighbours, or are not
            options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
            yield grid_sample((1, 1, 3, 5, 50), (2, 2, 50), smooth=True, **options)
        for channels in (3, 6):
            call = grid_sample((2, channels, 6, 7), (5, 9), mode=mode)
            yield from (ChannelsLast.like(call), ChannelsLast.like(call, "contiguous"))
            yield Formatted.like(call)
    for width in around(12, 24, 48):  # images that are wide enough to have an interior
        yield grid_sample((2, 3, 12, width), (12, 5 * width), smooth=True)
    yield from (affine_grid(2, (3, 515)), affine_grid(2, (2, 3, 7)))  # with lanes left over


def shared_out():
    yield affine_grid(1, (20, 30, 70))
    yield grid_sample((1, 1, 24, 20, 22), (20, 20, 21), smooth=True)
    yield grid_sample((1, 1, 1, 70, 60), (1, 70, 70), smooth=True, padding_mode="circular")
    yield grid_sample((1, 3, 40, 41), (30, 33), mode="bicubic", padding_mode="border")
    yield grid_sample((1, 40, 20, 21), (20, 20), smooth=True)
    yield ms_deform_attn(1, [(12, 13), (1, 2)], 2, 8, 300, 2)
