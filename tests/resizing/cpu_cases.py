"""Calls that reach each loop and tile of resizing on the CPU, and each way of sharing work."""

from tests.cpu.edges import around
from tests.operators.formats import ChannelsLast, Formatted
from tests.resizing.builders import PAD_MODES, interpolate, pad


def tile_edges():
    for n in around(4, 8, 16, 32, 64):  # vectors along a row, and across channels
        yield interpolate((1, 2, 3, 11), (5, n))
        yield interpolate((1, 2, 5, n), filter="nearest", scale_factor=(2, 1.7))
        yield ChannelsLast.like(interpolate((1, n, 4, 5), (7, 3), "cubic antialias"))
        yield ChannelsLast.like(pad((1, n, 2, 3), (1, 2, 1, 0)))
        yield pad((2, 3, n), (3, 2, 1, 1), PAD_MODES[n % 5])
    for n in around(4, 32, 64, 128):  # taps: few, shuffled, in one sum, and in several
        yield interpolate((1, 2, 2 * n, 2 * n), 4, "linear antialias")
    for n in around(1024):
        yield interpolate((1, 2, n), 1, "linear antialias")
    yield interpolate((1, 2, 9, 300), (3, 100), "lanczos")  # with zeros among the weights
    yield interpolate((1, 2, 9, 900), (3, 100), "cubic antialias")
    yield interpolate((1, 2, 40, 700), (3, 9))  # with taps far apart
    yield interpolate((1, 2, 40, 700), (3, 9), "nearest-exact")
    for size in (2, 3, 4), (2, 30, 4), (20, 3, 4):  # with gaps that no pass reads
        yield ChannelsLast.like(interpolate((1, 17, 12, 13, 40), size))
    for channels in 2, 3, 5:  # Narrow pixels are shuffled.
        yield ChannelsLast.like(interpolate((1, channels, 6, 37), (9, 50), "cubic"))
        yield ChannelsLast.like(interpolate((1, channels, 6, 37), (9, 50), "nearest"))
    for size in (9, 3, 20), (3, 9, 20), (5, 5, 20), (9, 5, 7), (9, 9, 3):  # orders of passes
        yield interpolate((1, 2, 5, 5, 7), size)
    for n in around(16, 64):  # planes that are taken as one row, and the largest of them
        yield pad((2, 3, 5, n - 2), (1, 1, 2, 1), "reflect")
        yield pad((2, n - 3, 62), (0, 2, 3, 0), value=7)
        yield interpolate((2, 2, 8, 2 * n), filter="nearest", scale_factor=0.5)
    for n in around(256):  # rows in a task
        yield pad((n, 3), (1, 1), "circular")
    for n in around(4096):  # columns in a task
        yield pad((2, n - 5), (2, 3), "symmetric")
        yield interpolate((1, 1, 2, 2000), (3, n), "nearest")
    for mode in PAD_MODES:
        yield pad((1, 2, 3, 2), (150, 170, 70, 0), mode)
        yield pad((1, 1, 150, 160), (3, -70, -70, 3), mode)
    yield from (Formatted.like(call) for call in _several_tiles())
    yield from (ChannelsLast.like(call, "contiguous") for call in _several_tiles())


def _several_tiles():
    yield interpolate((1, 2, 40, 300), (75, 610), "cubic")
    yield interpolate((1, 17, 9, 10, 11), (17, 6, 23))


def shared_out():
    yield interpolate((1, 1, 20, 21, 22), (41, 40, 45))
    yield interpolate((1, 3, 200, 300), (30, 40), "cubic antialias")
    yield interpolate((2, 5, 40, 50), filter="nearest", scale_factor=2)
    yield ChannelsLast.like(interpolate((1, 21, 17, 17), 65, "linear corners"))
    yield pad((1, 1, 30, 40, 50), (2,) * 6, "reflect")
