"""Calls that reach each tile of normalisation on the CPU, and each way of sharing work."""

from tests.cpu.edges import around
from tests.normalization.builders import batch_norm, each_kind, group_norm, layer_norm


def tile_edges():
    for n in around(8, 16, 64, 2048):
        yield group_norm((2, 4, n), 2)
        yield layer_norm((5, n))
    for n in around(8, 16, 64, 512):  # a batch of vectors is interleaved
        yield batch_norm((n, 19))
        yield batch_norm((11, n))
    yield batch_norm((4100, 3))
    for n in around(128):
        yield batch_norm((n, 3, 2))
    for n in around(32, 256):
        yield layer_norm((n, 9))
        yield layer_norm((3, n), weight=False)
    yield batch_norm((3, 5, 2049), training=False)


def shared_out():
    """With one group, the threads share each pass."""
    yield from each_kind((2, 24, 30, 31), groups=3)
    yield group_norm((1, 2, 150, 150), 1)
    yield layer_norm((1, 40_000))
    yield batch_norm((2000, 20))
