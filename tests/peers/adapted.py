"""The catalogue's calls, made through cupyops.torch."""

import torch

import cupyops.torch as ops
from cupyops.functions.operators import OPERATORS
from tests.families import gathered
from tests.operators.catalogue import EACH_OPERATOR

ADAPTED = OPERATORS.keys() - gathered("cases", "NOT_IN_TORCH")
CALLS = [call for call in EACH_OPERATOR if call.name in ADAPTED]
DIFFERENTIABLE = [call for call in CALLS if call.inputs]
(DEFORM,) = [call for call in CALLS if call.name == "deform_conv2d"]


def leaves(call, dtype=torch.float64):
    return [torch.tensor(array, dtype=dtype, requires_grad=True) for array in call.inputs.values()]


def operands(call, put=torch.tensor):
    """Return all of a call's arrays as tensors, by name."""
    return {key: put(a).requires_grad_(key in call.inputs) for key, a in call.arrays.items()}


def result(call, tensors):
    """Return a call's first result on the named tensors."""
    return first(getattr(ops, call.name)(**tensors, **call.options))


def on_tensors(call, put=torch.tensor):
    """Return a call as a function of its differentiable tensors."""
    constants = {key: put(array) for key, array in call.constants.items()}

    def function(*inputs):
        named = dict(zip(call.inputs, inputs, strict=True))
        return getattr(ops, call.name)(**named, **constants, **call.options)

    return function


def first(results):
    return results[0] if isinstance(results, tuple) else results


def penalty_gradients(function, inputs):
    gxs = torch.autograd.grad(function(*inputs).square().sum(), inputs, create_graph=True)
    return torch.autograd.grad(sum(gx.square().sum() for gx in gxs), inputs)
