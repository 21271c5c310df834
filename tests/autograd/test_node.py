"""Nodes as users write them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from cupyops import FunctionNode, Variable, grad
from cupyops.autograd import call, call_all
from cupyops.gradient_check import check_backward


class Exponentials(FunctionNode):
    """``exp(x)`` and ``exp(-x)``. Each one's derivative is written with the other."""

    def forward(self, inputs):
        self.retain_outputs((1, 0))
        return tuple(cupyops.get_array_module(*inputs).exp(sign * inputs[0]) for sign in (1, -1))

    def backward(self, target_input_indexes, grad_outputs):
        down, up = self.get_retained_outputs()
        slopes = zip(grad_outputs, (1 / down, -1 / up), strict=True)
        return (sum(gy * slope for gy, slope in slopes if gy is not None),)


class Product(FunctionNode):
    """``a * b``, written as for Chainer, with an optional input that is ignored."""

    def check_type_forward(self, inputs):
        if inputs[0].shape != inputs[1].shape:
            raise ValueError("unequal shapes")

    def forward_cpu(self, inputs):
        self.retain_inputs(range(len(inputs)))
        self.ran_on = "cpu"
        return (inputs[0] * inputs[1],)

    def forward_gpu(self, inputs):
        outputs = self.forward_cpu(inputs)
        self.ran_on = "cuda"
        return outputs

    def backward(self, target_input_indexes, grad_outputs):
        a, b, *ignored = self.get_retained_inputs()
        return grad_outputs[0] * b, grad_outputs[0] * a, *ignored


def node_with(**methods):
    return type("Mine", (FunctionNode,), {"forward": lambda self, xs: (-xs[0],)} | methods)()


@pytest.mark.parametrize("used", [slice(0, 1), slice(1, 2), slice(0, 2)])
def test_outputs_may_go_unused(device, used):
    check_backward(lambda x: Exponentials().apply((x,))[used], device.put([0.5, -1.0]), order=3)


def test_a_node_written_for_chainer(device):
    a, b = device.put([1.0, 2.0]), device.put([3.0, 4.0])
    (y,) = Product().apply((Variable(a), b))
    assert y.creator.ran_on == device.name
    assert (y.creator.inputs[1].shape, y.creator.inputs[1].dtype) == ((2,), "float64")
    assert y.creator.get_retained_inputs()[1].array is b
    check_backward(lambda a, b: Product().apply((a, b, None)), (a, b), order=2)
    with pytest.raises(ValueError, match="unequal shapes"):
        Product().apply((a, b[:1]))


def test_call_gives_arrays_for_arrays(device):
    x, node = device.put(2.0), Product()
    assert_array_equal(device.get(call(node, x, x, None)), 4)
    assert not node.needs_grad(0)
    assert not node.inputs
    assert [type(y) for y in call_all(Exponentials(), x)] == [type(x)] * 2
    assert isinstance(call(Product(), x, Variable(x)), Variable)


def test_no_graph_is_kept_where_no_gradient_can_be_wanted():
    x = np.ones(2)
    with cupyops.no_backprop_mode():
        assert Product().apply((Variable(x), x))[0].creator is None
    (y,) = Product().apply((Variable(x, requires_grad=False), x))
    assert y.creator is None
    assert not y.requires_grad


def test_a_node_joins_one_graph_only():
    node, x = Product(), Variable(np.ones(2))
    node.apply((x, x))
    with pytest.raises(RuntimeError, match="make a new one"):
        node.apply((x, x))


@pytest.mark.parametrize(
    ("methods", "error", "message"),
    [
        ({}, NotImplementedError, "Mine defines no backward"),
        ({"forward": FunctionNode.forward}, NotImplementedError, "nor forward_cpu"),
        ({"forward": lambda self, xs: xs[0]}, TypeError, "tuple, got numpy.ndarray"),
        ({"forward": lambda self, xs: (1.0,)}, TypeError, "output 0 .* got float"),
        ({"backward": lambda self, _, gys: gys[0]}, TypeError, "tuple of gradients"),
        ({"backward": lambda self, _, gys: gys * 2}, ValueError, "1 inputs, got 2"),
        ({"backward": lambda self, _, gys: [gys[0].array]}, TypeError, "to be a Variable"),
        ({"backward": lambda self, _, gys: [gys[0].sum()]}, ValueError, r"\(2,\), got \(\)"),
        ({"backward": lambda self, _, gys: [gys[0].astype("f")]}, TypeError, "got float32"),
    ],
)
def test_mistakes_are_named(methods, error, message):
    x = Variable(np.ones(2))
    with pytest.raises(error, match=message):
        grad(node_with(**methods).apply((x,)), [x])


def test_inputs_have_chainers_data_and_get_variable(device):
    class Scale(FunctionNode):
        def forward(self, inputs):
            self.retain_inputs((0,))
            return (inputs[0] ** 2 + inputs[1],)

        def backward(self, target_input_indexes, grad_outputs):
            assert self.inputs[1].data is None
            return 2 * self.inputs[0].get_variable() * grad_outputs[0], grad_outputs[0]

    a, b = device.put([1.0, 2.0]), device.put([3.0, 4.0])
    check_backward(lambda a, b: Scale().apply((3 * a, b)), (a, b), order=2)
    x, node = Variable(a), Scale()
    node.apply((x, Variable(b) + 1))
    assert node.inputs[0].get_variable() is x
    x.array = b
    assert node.inputs[0].data is node.inputs[0].get_variable().array is a
    with pytest.raises(RuntimeError, match="call retain_inputs"):
        node.inputs[1].get_variable()


def test_forward_may_use_the_name_inputs():
    def forward(self, inputs):
        self.inputs = inputs
        return (-self.inputs[0],)

    x, node = Variable(np.ones(2)), node_with(forward=forward)
    assert node.apply((x,))[0].array.tolist() == [-1, -1]
    assert node.inputs[0].get_variable() is x
