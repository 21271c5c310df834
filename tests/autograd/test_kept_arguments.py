"""Changing an index, a box or a size after the forward pass leaves the gradient alone."""

import array
import collections

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from cupyops import Variable, grad
from tests.operators.seeded import normal

BOX = [1.0, 0, 1, 3, 3]


class Position:
    def __init__(self, value):
        self.value = value

    def __index__(self):
        return self.value


def with_boxes(operator):
    return lambda put: put([BOX]), lambda x, boxes: operator(x, boxes, 2)


# How to make an argument, and how to use it.
INDEXES = {
    "list": (lambda put: [1, 1], lambda x, rows: x[rows]),
    "empty list": (lambda put: [], lambda x, rows: x[rows]),
    "nested lists": (lambda put: [[1], [1]], lambda x, rows: x[rows]),
    "list of bools": (lambda put: [False, True], lambda x, mask: x[mask]),
    "list in the key": (lambda put: [1, 2], lambda x, rows: x[:, rows, 1]),
    "lists in a tuple": (lambda put: [1, 2], lambda x, rows: x[:, (rows, rows)]),
    "deque": (lambda put: collections.deque([1]), lambda x, rows: x[rows]),
    "buffer": (lambda put: array.array("q", [1]), lambda x, rows: x[rows]),
    "array": (lambda put: put([1, 1]), lambda x, rows: x[rows]),
    "array of no axes": (lambda put: put(1), lambda x, row: x[row]),
    "mask": (lambda put: put([False, True]), lambda x, mask: x[mask]),
    "variable": (lambda put: put([1]), lambda x, rows: x[Variable(rows)]),
    "slice bound": (lambda put: np.array(1), lambda x, start: x[start:]),
    "object as a slice bound": (lambda put: Position(1), lambda x, start: x[start:]),
    "object": (lambda put: Position(1), lambda x, row: x[row]),
}
OTHERS = {
    "roi_pool": with_boxes(cupyops.roi_pool),
    "roi_align": with_boxes(cupyops.roi_align),
    "ps_roi_pool": with_boxes(cupyops.ps_roi_pool),
    "ps_roi_align": with_boxes(cupyops.ps_roi_align),
    "list of boxes": (
        lambda put: [put([BOX[1:]])],
        lambda x, boxes: cupyops.roi_align(x, boxes, 2),
    ),
    "unpooling indices": (
        lambda put: put(np.arange(128).reshape(2, 4, 4, 4) % 4),
        lambda x, indices: cupyops.max_unpool1d(x, indices, 2),
    ),
    "shape": (lambda put: [8, 16], lambda x, shape: x.reshape(shape)),
    "broadcast shape": (lambda put: [3, 2, 4, 4, 4], cupyops.broadcast_to),
    "permutation": (lambda put: [0, 2, 3, 1], lambda x, axes: x.transpose(axes)),
    "axes": (lambda put: np.array([1, 2]), cupyops.mean),
    "kernel size": (lambda put: [2, 3], cupyops.avg_pool2d),
    "padding": (lambda put: [[1, 0], [0, 1]], lambda x, pad: cupyops.conv2d(x, x, padding=pad)),
}
CASES = INDEXES | OTHERS


def spoil(argument):
    if isinstance(argument, Position):
        argument.value = 0
    elif hasattr(argument, "shape"):
        argument[...] = 0
    elif not argument:
        argument.append(0)
    else:
        for position, item in enumerate(list(argument)):
            if isinstance(item, int):
                argument[position] = type(item)(0)
            else:
                spoil(item)


@pytest.mark.parametrize("name", CASES)
def test_an_argument_may_change_before_backward(device, name):
    make, use = CASES[name]

    def derivatives(meanwhile):
        x, argument = Variable(device.put(normal(2, 4, 4, 4))), make(device.put)
        y = use(x, argument) ** 3
        meanwhile(argument)
        with cupyops.using_config("deterministic", True):
            first = grad([y], [x], enable_double_backprop=True)
            return [device.get(gx) for gx in first + grad(first, [x])]

    assert_array_equal(derivatives(spoil), derivatives(lambda argument: None))
