"""cupyops.torch on each device."""

import sys

import numpy as np
import pytest
import torch

import cupyops.torch as ops
from cupyops.backends import backend_for
from cupyops.core.settings import config
from tests.devices import Device
from tests.operators.checks import assert_close, derivative_values
from tests.peers.adapted import PLANAR, get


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


def test_pytorchs_deterministic_mode_reaches_backward(put, device, monkeypatch):
    seen, backend = [], backend_for(device.xp.empty(0))
    kernel = backend.avg_pool_transpose
    monkeypatch.setattr(
        backend, "avg_pool_transpose", lambda *a: seen.append(config.deterministic) or kernel(*a)
    )
    x = put(np.ones(2)).requires_grad_()
    for mode in True, False:
        torch.use_deterministic_algorithms(mode)
        ops.avg_pool1d(x, 2).backward()
    assert seen == [True, False]


@pytest.mark.cpu
def test_missing_cupy_names_the_extras(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ImportError, match=r"cupyops\[cuda12\] or cupyops\[cuda13\]"):
        ops.max_pool1d(torch.ones(2), 2)
