"""Holding a call's result and derivatives to those of a function of PyTorch's tensors."""

import numpy as np
import torch

from tests.operators.checks import assert_close, derivative_values, gradients
from tests.operators.seeded import normal


def as_tensors(call):
    return {
        key: torch.tensor(a, requires_grad=key in call.inputs) for key, a in call.arrays.items()
    }


def assert_first_derivatives_agree(call, device, peer):
    """`peer` takes the call's arguments by name."""
    tensors = as_tensors(call)
    expected = peer(**tensors, **call.options)
    gy = normal(*expected.shape, seed=3).astype(call.dtype)
    expected.backward(torch.tensor(gy))
    y, grads = gradients(call, device, gy)
    assert_close(y, expected.detach().numpy())
    for key, grad in grads.items():
        assert_close(grad, tensors[key].grad.numpy(), what=key)


def assert_second_derivatives_agree(call, device, peer):
    actual, operands = derivative_values(call, device, order=2)
    tensors = as_tensors(call)
    y = peer(**tensors, **call.options)
    tensors["cotangent 1 of result"] = gy = torch.tensor(
        operands["cotangent 1 of result"], requires_grad=True
    )
    grads = torch.autograd.grad(y, [tensors[key] for key in call.inputs], gy, create_graph=True)
    cotangents = [torch.tensor(operands[f"cotangent 2 of {key}"]) for key in call.inputs]
    torch.autograd.backward(grads, cotangents)
    for key, tensor in tensors.items():
        zeros = np.zeros(tensor.shape)
        expected = zeros if tensor.grad is None else tensor.grad.numpy()
        assert_close(actual.get(key, zeros), expected, what=key)
