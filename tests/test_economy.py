"""The operators run only the kernels, and keep only the arrays, that a result needs."""

import weakref

import numpy as np
import pytest

import cupyops
from cupyops import Variable, cpu
from cupyops.core import arguments
from tests.primitives import KERNELS

X, W, BOXES = np.ones((1, 2, 4, 4)), np.ones((2, 2, 3, 3)), np.array([[0.0, 0, 0, 3, 3]])
OFFSET, MASK = np.full((1, 18, 2, 2), 0.3), np.ones((1, 9, 2, 2))


@pytest.fixture
def kernels(monkeypatch):
    """The names of the CPU kernels that have been called."""
    called = []

    def spy(name, kernel):
        return lambda *arguments: called.append(name) or kernel(*arguments)

    for name in KERNELS:
        monkeypatch.setattr(cpu, name, spy(name, getattr(cpu, name)))
    return called


@pytest.mark.parametrize(
    ("operator", "plain", "recording"),
    [
        (lambda x: cupyops.max_pool2d(x, 2), ["max_pool"], ["max_pool_argmax", "scatter_add"]),
        (lambda x: cupyops.roi_pool(x, BOXES, 2), ["roi_pool"], ["roi_pool_argmax", "scatter_add"]),
        (
            lambda x: cupyops.max_unpool2d(x, np.zeros(X.shape, int), 2),
            ["unpool"],
            ["unpool", "last_writers", "gather"],
        ),
    ],
)
def test_indices_are_found_only_for_a_gradient(kernels, operator, plain, recording):
    operator(X)
    operator(Variable(X, requires_grad=False))
    with cupyops.no_backprop_mode():
        operator(Variable(X))
    x = Variable(X)
    operator(x).sum().backward()
    assert kernels == plain * 3 + recording


def test_convolution_computes_only_the_gradient_asked_for(kernels):
    x, w, bias = Variable(X), Variable(W), Variable(np.ones(2))
    y = cupyops.conv2d(x, w, bias)
    for target, expected in (x, ["conv_input_grad"]), (w, ["conv_weight_grad"]), (bias, []):
        kernels.clear()
        cupyops.grad([y], [target])
        assert kernels == expected


@pytest.mark.parametrize(
    ("first", "second", "passes"),
    [("x", "x", 0), ("x", "w", 1), ("w", "offset", 1), ("mask", "mask", 0), ("offset", "w", 2)],
)
def test_deformable_second_derivatives_skip_the_terms_that_vanish(kernels, first, second, passes):
    arrays = {"x": X, "offset": OFFSET, "w": W, "mask": MASK}
    v = {name: Variable(array) for name, array in arrays.items()}
    y = cupyops.deform_conv2d(v["x"], v["offset"], v["w"], mask=v["mask"])
    gradient = cupyops.grad([y], [v[first]], enable_double_backprop=True)
    kernels.clear()
    cupyops.grad(gradient, [v[second]])
    assert kernels == ["deform_conv_grads"] * passes


@pytest.mark.parametrize(
    "operator",
    [
        lambda x: cupyops.max_pool2d(x, 2),
        lambda x: cupyops.avg_pool2d(x, 2),
        lambda x: cupyops.conv2d(x, W),
        lambda x: cupyops.conv_transpose2d(x, W),
        lambda x: cupyops.roi_pool(x, BOXES, 2),
        lambda x: cupyops.roi_align(x, BOXES, 2),
    ],
)
def test_the_input_is_not_kept_for_its_own_gradient(operator):
    x = Variable(X.copy())
    array, y = weakref.ref(x.array), operator(x)
    del x
    assert y.creator is not None
    assert array() is None


def test_writing_to_returned_indices_leaves_the_gradient_alone():
    x = Variable(np.array([1.0, 2.0]))
    y, indices = cupyops.max_pool1d(x, 2, return_indices=True)
    indices[:] = 0
    y.backward()
    assert x.grad.tolist() == [0, 1]


def test_the_cache_tells_equal_values_of_other_types_apart_and_is_bounded():
    parsed = []
    parse = arguments.cached(trusted=0)(lambda value: parsed.append(value) or repr(value))
    values = [1, 1.0, True, (1,), (1.0,), ((1, True),), ((1, 1),), np.int8(1), np.float32(1)]
    assert [parse(value) for value in values * 2] == [repr(value) for value in values * 2]
    assert len(parsed) == len(values)
    for value in range(2, 5000):
        parse(value)
    parsed.clear()
    parse(1)
    assert parsed == [1]
