"""The catalogue's calls, made through cupyops.torch."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode

import cupyops.torch as ops
from cupyops.functions.operators import OPERATORS
from tests.families import gathered
from tests.operators.catalogue import EACH_OPERATOR, catalogue
from tests.operators.seeded import normal

ADAPTED = OPERATORS.keys() - gathered("cases", "NOT_IN_TORCH")
CALLS = [call for call in EACH_OPERATOR if call.name in ADAPTED]
PLANAR = [call for call in CALLS if "1d" not in call.name and "3d" not in str(call)]
DIFFERENTIABLE = [call for call in CALLS if call.inputs]
(DEFORM,) = [call for call in CALLS if call.name == "deform_conv2d"]


def variants(batch=2):
    """List every call of the catalogue but for other ranks, and those that autograd reroutes."""
    calls = {
        str(call): call
        for call in catalogue(batch)
        if call.name in ADAPTED and ("epilogue" in call.label or "1d" not in call.name)
    }
    epilogue = calls["conv1d-epilogue"]
    return [
        *[call for name, call in calls.items() if "3d" not in name],
        epilogue.having(activation="silu").labelled("silu"),
        calls["conv2d"].having(padding_mode="reflect").labelled("reflect"),
        calls["pad"].having(mode="constant", value=2).labelled("constant"),
    ]


VARIANTS = variants()
# The variants, and every function in every rank.
EVERY_CALL = list({str(call): call for call in (*CALLS, *VARIANTS)}.values())


class Recording(TorchDispatchMode):
    """Lists the calls of cupyops' operators, with their arguments."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.namespace == "cupyops":
            self.calls.append((function, args))
        return function(*args, **kwargs or {})


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def get(tensor):
    return tensor.detach().cpu().numpy()


def random_like(tensor, seed, *leading):
    return torch.tensor(normal(*leading, *tensor.shape, seed=seed)).to(tensor)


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
