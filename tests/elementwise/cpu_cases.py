"""Calls that reach each tile of the activations and softmax on the CPU, and each way of sharing."""

from tests.cpu.edges import around
from tests.operators.calls import Call
from tests.operators.seeded import normal


def _softmax(name, axis, *shape):
    return Call(name, {"input": 2 * normal(*shape)}, {"axis": axis})


def tile_edges():
    for size in around(16, 8192):
        yield Call("silu", {"input": normal(size)})
    for classes in (1, 2, 3, 4, 5, 32, 33, 47, 48, 49, 2049):
        yield _softmax("softmax" if classes % 2 else "log_softmax", 1, 67, classes)
    for inner in around(8, 1024):
        yield _softmax("log_softmax" if inner % 2 else "softmax", 1, 2, 2, inner)


def shared_out():
    yield Call("gelu", {"input": normal(50_001)})
    for shape in (9001, 3), (301, 70), (2, 5, 3001):
        yield _softmax("log_softmax", 1, *shape).labelled(str(shape))
