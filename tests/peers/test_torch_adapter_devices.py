"""cupyops.torch on each device. With no GPU, CPU tensors pose as CUDA ones for the stand-in."""

import sys
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils import dlpack

import cupyops
import cupyops.torch as ops
from cupyops.config import config
from cupyops.torch import bridge
from tests.cuda.runtime import why_no_gpu
from tests.devices import Device
from tests.operators.checks import assert_close, derivative_values
from tests.peers.test_torch_adapter import CALLS

PRETEND_DEVICE, PRETEND_STREAM = 1, 0x5EED


def pretend_cuda(monkeypatch, cupy):
    """Make tensors look like CUDA ones, and refuse CuPy any work off their device and stream."""
    streams = []

    @contextmanager
    def from_external(stream):
        streams.append(stream.__cuda_stream__())
        try:
            yield
        finally:
            streams.pop()

    def on_the_stream(function):
        def checked(*arguments):
            assert (cupy.cuda.Device().id, streams) == (PRETEND_DEVICE, [(0, PRETEND_STREAM)])
            return function(*arguments)

        return checked

    current_streams = {PRETEND_DEVICE: SimpleNamespace(cuda_stream=PRETEND_STREAM)}
    for owner, name, value in [
        (torch.Tensor, "is_cuda", True),
        (torch.Tensor, "get_device", lambda self: PRETEND_DEVICE),
        (torch.cuda, "device", nullcontext),
        (torch.cuda, "current_stream", current_streams.get),
        (dlpack, "from_dlpack", on_the_stream(lambda array: torch.from_numpy(array.get()))),
        (cupy, "from_dlpack", on_the_stream(lambda tensor: cupy.asarray(np.from_dlpack(tensor)))),
        (cupy.cuda, "Stream", SimpleNamespace(from_external=from_external)),
        (cupy.RawKernel, "__call__", on_the_stream(cupy.RawKernel.__call__)),
    ]:
        monkeypatch.setattr(owner, name, value, raising=False)


@pytest.fixture
def put(device, monkeypatch):
    """Copy an array to a tensor on the device."""
    if device.name == "cpu":
        yield torch.tensor
    elif why_no_gpu():
        pretend_cuda(monkeypatch, device.xp)
        yield torch.tensor
    else:

        def put_late(array):
            # Work on any other stream would read the tensor before it is filled.
            tensor = torch.tensor(array, device="cuda")
            late = torch.zeros_like(tensor)
            torch.cuda._sleep(10_000_000)
            return late.copy_(tensor)

        with torch.cuda.stream(torch.cuda.Stream()):
            yield put_late


def get(tensor):
    return tensor.detach().cpu().numpy()


@pytest.mark.parametrize(
    "call", [c for c in CALLS if "1d" not in c.name and "3d" not in str(c)], ids=str
)
def test_values_and_two_derivatives_equal_those_on_arrays(put, call):
    call = call.astype(np.float32)
    expected, operands = {}, {}
    if call.inputs:
        expected, operands = derivative_values(call, Device.named("cpu"), order=2)
    tensors = {key: put(array).requires_grad_() for key, array in operands.items()}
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
        for key, result in zip(expected, results, strict=True):
            assert_close(get(result), expected[key], what=key)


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


def test_missing_cupy_names_the_extras(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ImportError, match=r"cupyops\[cuda12\] or cupyops\[cuda13\]"):
        ops.max_pool1d(torch.ones(2), 2)
