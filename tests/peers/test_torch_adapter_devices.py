"""cupyops.torch on each device."""

import sys
from contextlib import contextmanager

import numpy as np
import pytest
import torch

import cupyops
import cupyops.torch as ops
from cupyops.core.settings import config
from cupyops.torch import bridge
from tests.devices import Device
from tests.operators.checks import assert_close, derivative_values
from tests.peers.adapted import CALLS, operands, result

PLANAR = [call for call in CALLS if "1d" not in call.name and "3d" not in str(call)]
on_cuda = pytest.mark.parametrize(
    "device", [pytest.param("cuda", marks=pytest.mark.cuda)], indirect=True
)


def get(tensor):
    return tensor.detach().cpu().numpy()


@pytest.mark.parametrize("call", PLANAR, ids=str)
def test_values_and_two_derivatives_equal_those_on_arrays(put, call):
    call = call.astype(np.float32)
    expected, arrays = {}, {}
    if call.inputs:
        expected, arrays = derivative_values(call, Device.named("cpu"), order=2)
    tensors = {key: put(array).requires_grad_() for key, array in arrays.items()}
    inputs = {key: tensors[key] for key in call.inputs}
    constants = {key: put(array) for key, array in call.constants.items()}
    ys = getattr(ops, call.name)(**inputs, **constants, **call.options)
    ys = ys if isinstance(ys, tuple) else (ys,)
    for y, reference in zip(ys, call.expected(), strict=True):
        assert y.requires_grad == (bool(inputs) and y.is_floating_point())
        if y.is_floating_point():
            assert_close(get(y), reference)
        else:
            np.testing.assert_array_equal(get(y), reference, strict=True)
    if inputs:
        gy = tensors["cotangent 1 of result"]
        gxs = torch.autograd.grad(ys[0], list(inputs.values()), gy, create_graph=True)
        ggxs = [tensors[f"cotangent 2 of {key}"] for key in inputs]
        results = torch.autograd.grad(gxs, [tensors[key] for key in expected], ggxs)
        for key, actual in zip(expected, results, strict=True):
            assert_close(get(actual), expected[key], what=key)


def test_pytorchs_deterministic_mode_reaches_backward(put):
    seen = []

    class Spy(cupyops.FunctionNode):
        def forward(self, inputs):
            return (-inputs[0],)

        def backward(self, target_input_indexes, grad_outputs):
            seen.append(config.deterministic)
            return (-grad_outputs[0],)

    x = put(np.ones(1)).requires_grad_()
    for mode in True, False:
        torch.use_deterministic_algorithms(mode)
        bridge.run(lambda x: Spy().apply((x,)), [x])[0].backward()
    assert seen == [True, False]


@contextmanager
def capture_refuses(function, tensor):
    """Expect a refusal inside a capture of the current stream, which backward will use too."""
    stream = torch.cuda.current_stream(tensor.get_device())
    with torch.cuda.graph(torch.cuda.CUDAGraph(), stream=stream):
        tensor.detach().clone()  # PyTorch warns of an empty graph
        with pytest.raises(RuntimeError, match=f"{function}: cupyops.torch .* CUDA graph"):
            yield


@on_cuda
@pytest.mark.parametrize("call", PLANAR, ids=str)
def test_forward_refuses_graph_capture(put, call):
    tensors = operands(call.astype(np.float32), put)
    before = result(call, tensors)
    with capture_refuses(call.name, before):
        result(call, tensors)
    np.testing.assert_array_equal(get(result(call, tensors)), get(before))


@on_cuda
@pytest.mark.parametrize("order", [1, 2])
def test_backward_refuses_graph_capture(put, order):
    x, gy = (put(np.ones((1, 1, 2, 2), np.float32)).requires_grad_() for _ in range(2))
    y, wanted = ops.avg_pool2d(x, 1, divisor_override=2), x
    if order == 2:
        (y,), wanted = torch.autograd.grad(y, x, gy, create_graph=True), gy
    ones = torch.ones_like(y)
    with capture_refuses("avg_pool2d", y):
        torch.autograd.grad(y, wanted, ones, retain_graph=True)
    np.testing.assert_array_equal(get(torch.autograd.grad(y, wanted, ones)[0]), 0.5)


@pytest.mark.cpu
def test_missing_cupy_names_the_extras(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ImportError, match=r"cupyops\[cuda12\] or cupyops\[cuda13\]"):
        ops.max_pool1d(torch.ones(2), 2)
