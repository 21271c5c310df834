"""Calls that reach each tile of pooling on the CPU, and each way of sharing work."""

from tests.cpu.edges import around
from tests.operators.formats import ChannelsLast, Formatted
from tests.pooling.builders import pool, unpool

STEM = {"kernel_size": 3, "stride": 2, "padding": 1}
SAME = {"stride": 1, "padding": "same"}


def tile_edges():
    for name in ("max_pool", "avg_pool"):
        for n in around(4, 8, 16, 512):
            for stride in (1, 2, 3, 4, 5):
                window = {"kernel_size": 3, "stride": stride, "padding": 1}
                yield pool(name + "2d", (2, 2, 5, n * stride), **window)
        for n in around(2, 4, 8, 16, 32):  # vectors of rows, and the columns in their squares
            yield pool(name + "2d", (2, n, 90), kernel_size=(1, 6), stride=(1, 5))
            yield pool(f"adaptive_{name}2d", (2, n, 7 * n + 3), output_size=(2, 7))
        for n in around(4, 64, 512):
            yield pool(name + "2d", (1, 2, n, 3), kernel_size=2, stride=1)
            yield pool(name + "3d", (1, n, 2, 3), kernel_size=2, stride=1)
        for n in around(8, 128, 1024):
            yield pool(f"adaptive_{name}2d", (3, 2, 2 * n + 1), output_size=2)
            yield pool(f"adaptive_{name}2d", (3, n, 3), output_size=1)
        for n in around(16, 32, 64):  # small planes, with vectors across them
            yield pool(name + "3d", (n, 3, 5, 6), kernel_size=3, stride=2, padding=1)
            yield pool(f"adaptive_{name}2d", (n, 5, 7), output_size=(3, 9))
        for n in around(2048):
            yield pool(f"adaptive_{name}1d", (17, n), output_size=5)
        yield pool(name + "3d", (1, 3, 2, 600), kernel_size=2, stride=1)
        yield pool(name + "3d", (1, 150, 90, 9), kernel_size=(3, 5, 2), stride=(9, 1, 7))
    for kernel in (2, 3):  # across rows, with windows that are dilated, or empty
        window = {"kernel_size": kernel, "stride": 5, "dilation": 19, "padding": 18}
        yield pool("max_pool1d", (21, 17 + 40 * (kernel - 2)), **window)
    for n in around(32, 64, 128, 256):  # short sums, a vector of rows at once
        yield pool("adaptive_avg_pool1d", (19, n), output_size=1)
    for n in (1, *around(4, 8, 16, 32)):  # squares that tile, in more rows than a vector spans
        yield pool("avg_pool2d", (2, 3, 6, 2 * n), kernel_size=2)
    yield pool("avg_pool3d", (1, 2, 3, 4, 10), kernel_size=(1, 2, 2))
    for others in ({"divisor_override": 3}, {"padding": 1}, {"stride": (2, 1)}):  # and nearly so
        yield pool("avg_pool2d", (1, 2, 4, 6), kernel_size=2, **others)
    for height in around(12):  # sums that begin with whole rows
        for width in around(16, 32):
            yield pool("adaptive_avg_pool3d", (2, 3, height, width), output_size=(2, 3, 5))
    yield pool("avg_pool2d", (2, 23, 19), kernel_size=(7, 3), stride=(6, 5), padding=(3, 1))
    yield from long_window_edges()
    yield from map(ChannelsLast.like, pixel_edges())
    mixed = pool("max_pool2d", (2, 19, 7, 8), **STEM), pool("avg_pool2d", (2, 19, 7, 8), **STEM)
    for call in (*mixed, unpool(2, (2, 19, 3, 4), kernel_size=2)):
        yield from (Formatted.like(call), ChannelsLast.like(call, "contiguous"))


def long_window_edges():
    for name in ("max_pool", "avg_pool"):
        for n in around(14):  # the first to be folded or swept
            yield pool(name + "2d", (1, 2, 17, 18), kernel_size=n, stride=1, padding=(6, 7))
        for n in around(36, 144, 576):  # each further fold, and then the sweep of a line
            yield pool(name + "1d", (2, n + 20), kernel_size=n, stride=1, padding=2)
        for n in around(16384):  # pieces
            yield pool(name + "1d", (2, 2 * n), kernel_size=n, stride=n - 3)
        for n in around(32, 128, 512):
            yield pool(name + "2d", (1, 2 * n, 3), kernel_size=(n, 2), stride=(n // 4, 1))
            yield pool(name + "2d", (1, 2 * n, 3), kernel_size=(n, 2), stride=(n - 1, 1))
        for n in around(2048):
            yield pool(name + "2d", (1, 2, n + 1), kernel_size=2, stride=1)
        yield pool(name + "2d", (1, 2, 40, 41), kernel_size=29, stride=2, padding=9)
        yield pool(name + "2d", (1, 2, 20, 400), kernel_size=2, stride=(9, 150))  # gaps
        for n in (1, *around(64)):  # short rows that no window joins, which become pixels
            yield pool(
                name + "3d", (1, 1, 9, n), kernel_size=(1, 4, 1), stride=1, padding=(0, 2, 0)
            )


def pixel_edges():
    for name in ("max_pool", "avg_pool"):
        for n in around(4, 8, 16, 32, 64):  # vectors of channels, at once and by axis
            yield pool(name + "2d", (2, n, 5, 6), **STEM)
            yield pool(name + "3d", (1, n, 4, 4, 5), kernel_size=3, stride=1, padding=1)
        for n in (1, 2, 3, 4, 5, 6):  # taps that stream along the channels
            yield pool(name + "1d", (2, 67, 13), kernel_size=n, stride=2)
        for n in around(512):
            yield pool(name + "2d", (1, 2, 3, n), kernel_size=3, stride=1, padding=1)
        for n in around(128):  # long sums
            yield pool(f"adaptive_{name}2d", (1, 17, n, 2), output_size=1)
            yield pool(f"adaptive_{name}1d", (2, 3, 2 * n), output_size=2)
        for n in around(4096):  # as many rows as a window may list
            yield pool(f"adaptive_{name}2d", (1, 2, n, 2), output_size=1)
        # Rings that need blocks of channels, and tiles along x and y
        yield pool(name + "2d", (1, 131, 13, 14), kernel_size=13, stride=1, padding=6)
        yield pool(name + "3d", (1, 70, 3, 19, 11), kernel_size=3, stride=1, padding=1)
        yield pool(name + "2d", (2, 5, 23, 31), kernel_size=(6, 7), stride=(9, 2), ceil_mode=True)
        yield pool(name + "3d", (2, 9, 4, 6, 6), kernel_size=(1, 5, 5), stride=(2, 1, 1))
        yield pool(f"adaptive_{name}3d", (2, 9, 7, 16, 13), output_size=(3, 3, 20))
    yield pool("avg_pool2d", (1, 3, 8, 9), kernel_size=5, **SAME, count_include_pad=False)
    for n in around(16):  # the most windows that a gradient searches
        yield pool("max_pool1d", (2, 9, 40), kernel_size=n, stride=1)
    yield pool("max_pool2d", (2, 9, 17, 6), kernel_size=2, dilation=(5, 2), padding=(3, 0))
    for n in around(256):
        yield unpool(1, (2, 17, n), kernel_size=2)


def shared_out():
    yield pool("max_pool3d", (1, 3, 12, 50, 50), kernel_size=3, stride=1, padding=1)
    yield pool("avg_pool2d", (2, 5, 90, 90), kernel_size=3, stride=2, padding=1)
    yield pool("avg_pool2d", (3, 61, 14, 14), kernel_size=2)
    yield pool("adaptive_avg_pool2d", (1, 9, 65, 65), output_size=6)
    yield pool("avg_pool2d", (1, 1, 700, 600), kernel_size=33, stride=1, padding=16)
    yield pool("avg_pool2d", (1, 1, 400, 700), kernel_size=(3, 601), stride=1)
    yield pool("avg_pool3d", (1, 1, 90, 70, 60), kernel_size=(15, 2, 17), stride=1)
    yield pool("adaptive_avg_pool2d", (1, 1, 300, 310), output_size=(1, 2))
    pixels = [
        pool("max_pool3d", (1, 35, 6, 14, 14), kernel_size=3, **SAME),
        pool("max_pool2d", (1, 35, 40, 40), **STEM),
        pool("avg_pool2d", (1, 35, 30, 30), kernel_size=5, **SAME),
        pool("adaptive_avg_pool2d", (1, 70, 150, 5), output_size=1),
        unpool(2, (1, 70, 12, 12), kernel_size=2),
    ]
    yield from map(ChannelsLast.like, pixels)
