"""Calls that reach each tile of convolution on the CPU, and each way of sharing work."""

from tests.convolution.builders import conv
from tests.cpu.edges import around
from tests.operators.formats import ChannelsLast
from tests.operators.real_data import with_data


def tile_edges():
    for n in around(4, 8, 16, 24, 48, 120, 240, 288, 576):  # vectors, panels and runs
        yield conv((2, 3, 3, n), 5, (2, 3), padding=1)
        yield conv((1, 2, n), 13, (4,), stride=2, padding=4, dilation=3)
    for n in around(2, 5, 8, 12, 128, 192):  # register tiles and filter blocks
        yield conv((1, 3, 6, 8), n, (2, 2))
    for n in around(18, 288):  # channel blocks
        yield conv((2, n, 5, 6), 3, (4, 4) if n < 100 else (1, 1), padding=1)
    for n in around(26, 64):  # images that share a tile
        yield conv((n, 4, 5, 5), 6, (3, 3), groups=2)
    for n in around(4, 8):  # slices, and taps in the padding
        yield conv((1, 4, n, 9, 17), 4, (3, 2, 3), padding=(3, 1, 1), dilation=(2, 1, 1), groups=2)
        yield conv((2, 9, n, 6, 7), 9, (3, 3, 3), stride=(2, 1, 2), padding=(3, 1, 1), groups=9)
    for n in around(4, 8, 16, 32):  # depthwise lanes
        yield conv((2, n, 6, 9), n, (3, 3), padding=1, groups=n)
    for n in around(14, 28, 128):  # depthwise pixels
        yield conv((1, 9, 50, n), 9, (5, 3), padding=1, groups=9)
        yield conv((1, 9, 5, 2 * n), 9, (3, 5), stride=2, padding=2, groups=9)
    for n in around(32, 64):  # Winograd's channel blocks and panels
        yield conv((2, n, 12, 16), 96 - n, (3, 3), padding=1)
    for n in around(64):  # its strips and blocks of tiles
        yield conv((1, 32, 16, n), 32, (3, 3), padding=((0, 2), (2, 0)))
    for n in around(2, 8, 16):  # slices that share their inputs, or cannot
        yield conv((2, 32, n, 12, 12), 32, (3, 3, 3), padding=1)
        yield conv((1, 32, 2 * n, 8, 24), 32, (4, 3, 3), stride=(2, 1, 1), padding=(5, 1, 1))
        yield conv((3, 32, 2 * n, 8, 8), 32, (1, 3, 3), stride=(2, 1, 1), padding=1)
    options = {"stride": (2, 1, 1), "dilation": (2, 1, 1), "padding": (7, 1, 1)}
    yield conv((2, 32, 11, 12, 12), 32, (3, 3, 3), **options)
    yield conv((2, 64, 3, 12, 11), 64, (3, 3, 3), padding=(3, 1, 1), groups=2)
    yield conv((1, 32, 9, 12, 12), 32, (2, 3, 3), stride=(2, 1, 1), dilation=(3, 1, 1), padding=1)
    for n in around(16, 32, 64, 128, 256):  # vectors across the filters: panels, and their blocks
        yield conv((2, 35, 5, 7), n, (3, 3), stride=2, padding=1)
        yield conv((1, n, 19, 21), 2 * n, (1, 1), stride=(1, 2))
    for n in around(4, 32, 128, 512):  # their tiles, in images, slices, rows and columns
        yield conv((n, 16, 4, 4), 32, (2, 3), padding=1, dilation=(1, 2), groups=2)
        yield conv((1, 20, n, 3, 4), 32, (3, 1, 2), stride=(2, 1, 2), padding=(3, 0, 1))
        yield conv((1, 32, 9, 2 * n), 32, (3, 3), stride=(1, 2), padding=9, dilation=(8, 3))
    for n in around(3840):  # the longer tiles of few planes
        yield conv((1, 1, n), 1, (5,), padding=2)
        yield conv((2, 2, 3, n // 2), 2, (1, 4), stride=(1, 2), padding=(0, 3))
    for n in around(7, 14, 16, 64):  # a stencil's bands and tiles
        yield conv((2, 6, n + 1, 64), 9, (2, 3), padding=(0, 1), groups=3)
        yield conv((1, 70, 2 * n, 62), 2, (3, 3), stride=2, padding=1)
        yield conv((1, 3, 2 * n, 64), 40, (7, 7), stride=2, padding=3)
    for n in around(3, 7, 14):  # its taps, which go in pieces
        yield conv((1, 5, 30, 32), 5, (n, 2), padding=((n, 0), (0, 1)), groups=5)
        yield conv((1, 2, n, 31, 16), 2, (3, n + 1, 1), stride=(1, 2, 1), padding=(2, 1, 0))
    for n in around(256):
        yield conv((1, 2, 20, n), 4, (3, 3), padding=1, groups=2)
    for stride in (2, 3, 4):  # phases that share a patch, some with no taps or past the end
        for channels, groups in (3, 1), (32, 1), (20, 20):
            options = {"stride": stride, "padding": 1, "groups": groups}
            yield conv((2, channels, 9, 11, 13), 20, (1, 2, 5), **options)
            yield conv((2, channels, 29, 63), 20, (3, 3), dilation=(2, 3), **options)
    yield conv((2, 4, 30, 30), 4, (2, 2), stride=2, dilation=(20, 5))  # one phase, or several
    yield conv((2, 4, 50), 4, (2,), stride=2, dilation=35, padding=20)  # phases too far apart
    yield conv((3, 64, 2, 50, 60), 64, (2, 3, 3), padding=1, groups=64)  # large enough to prefetch
    yield conv((1, 300, 60, 60), 300, (1, 1))
    for n in around(8):  # from phases to scattering, for many phases and for few outputs
        yield conv((2, 4, 20, 30), 6, (9, 9), stride=(8, n), padding=(2, 3), groups=2)
        yield conv((3, 4, 3, n, 5), 6, (2, 4, 2), dilation=(2, 1, 2), groups=2)
    yield conv((70, 128, 8, 8), 3, (8, 8))  # more than one chunk of scattered windows
    yield conv((1, 1, 61, 61), 2, (40, 40), stride=4)  # a kernel too large to copy tap by tap
    yield conv((1, 2, 1100, 250), 2, (1, 2))  # more tiles than one chunk of the weight gradient
    for n in around(16):  # phases that are woven channels-last
        yield conv((2, n, 9, 11), 64, (2, 2), stride=2, padding=1)
    yield from map(ChannelsLast.like, _channels_last_edges())


def _channels_last_edges():
    for n in around(6, 12, 48, 96, 216):  # register tiles, and blocks of outputs
        yield conv((1, 9, n), 17, (2,), padding=((0, 1),))
        yield conv((1, 17, n), 17, (4,), padding=1, groups=17)
    for taps in (3, 5, 7):  # sliding tiles, their edges, and the outputs in a task
        for n in around(4, 8, 14, 112):
            yield conv((1, 17, 2, n), 17, (2, taps), padding=(1, taps // 2), groups=17)
            yield conv((1, 16, 2 * n), 16, (taps,), stride=2, padding=((taps + 1, 0),), groups=16)
    yield conv((2, 18, 5, 6, 23), 18, (3, 2, 3), dilation=(2, 3, 1), groups=18)
    yield conv((1, 350, 7, 31), 330, (1, 1))  # weights that fill the largest block
    for n in around(8, 16, 32, 64):  # vectors and panels, across filters and across groups
        yield conv((2, 11, 5, 7), n, (2, 3), stride=2, padding=1)
        yield conv((2, n, 5, 7), n, (3, 2), stride=(1, 2), padding=1, groups=n)
    for n in around(48, 64, 192, 256):  # blocks of channels
        yield conv((1, n, 4, 5), 9, (3, 3) if n < 100 else (1, 1), stride=(2, 1), padding=1)
    for width in (2, 3, 4, 8, 16):  # groups within a vector, and groups that share a task
        for groups in (2, 5, 17):
            yield conv((2, width * groups, 5, 6), width * groups, (3, 2), padding=1, groups=groups)
    for n in around(8):  # few channels, and phases with no taps or past the end
        yield conv((2, n, 9, 11, 8), 20, (1, 2, 5), stride=(2, 3, 4), padding=1)
    for filters in (16, 80):  # few channels, with sums taken in the result: its tiles and panels
        yield conv((5, 3, 9, 11), filters, (3, 3), padding=1)
        yield conv((2, 2, 5, 9, 131), filters, (2, 3, 2), stride=(2, 1, 1), padding=1)
        yield conv((1, 6, 7, 8, 9), 2 * filters, (5, 5, 5), padding=2, groups=2)
    yield conv((1, 272, 4, 5, 6), 272, (3, 3, 3), padding=1, groups=136)  # bands of narrow groups
    yield conv((1, 8, 40, 33), 9, (33, 32), stride=4)  # more taps than have pointers
    yield conv((1, 9, 30, 30), 9, (3, 3), padding=25, dilation=24)  # taps that read only padding
    for n in around(12, 64):  # Winograd's edges and strips
        yield conv((2, 32, 13, n), 48, (3, 3), padding=((0, 2), (5, 0)))
    yield conv((1, 32, 9, 12, 12), 32, (2, 3, 3), stride=(2, 1, 1), dilation=(3, 1, 1), padding=1)
    yield conv((1, 16, 96, 96), 32, (3, 3))  # enough tiles to transform the filters ahead


def shared_out():
    calls = list(_large())
    return calls + [ChannelsLast.like(call) for call in calls]


def _large():
    yield conv((1, 40, 15, 15), 100, (3, 3), padding=1)
    yield with_data(conv((2, 40, 15, 15), 100, (3, 3), padding=1), "badly scaled")
    yield conv((1, 300, 7, 7), 200, (1, 1))
    yield conv((2, 80, 15, 15), 320, (3, 3), stride=2)
    yield conv((2, 8, 40, 64), 8, (3, 3), padding=1, groups=4)
    yield conv((3, 6, 50, 50), 10, (5, 5), stride=2, groups=2)
    yield conv((2, 20, 5, 40, 40), 20, (3, 3, 3), padding=1, groups=20)
