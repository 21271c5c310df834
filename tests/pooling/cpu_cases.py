"""Calls that reach each tile of pooling on the CPU, and each way of sharing work."""

from tests.cpu.edges import around
from tests.pooling.builders import pool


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


def shared_out():
    yield pool("max_pool3d", (1, 3, 12, 50, 50), kernel_size=3, stride=1, padding=1)
    yield pool("avg_pool2d", (2, 5, 90, 90), kernel_size=3, stride=2, padding=1)
