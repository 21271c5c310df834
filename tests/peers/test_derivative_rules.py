"""The primitives' derivative rules hold for tensors too, with no Variable in sight."""

from types import SimpleNamespace

import pytest
import torch

from cupyops.autograd import call_all
from cupyops.autograd.primitive import Primitive, Pullback
from tests.primitives import PRIMITIVES, uses_of

pytestmark = pytest.mark.cpu
WITH_RULES = [kind.kernel for kind in PRIMITIVES if kind.derivative is not Primitive.derivative]


class OnTensors(torch.autograd.Function):
    @staticmethod
    def forward(ctx, primitive, *operands):
        arrays = [None if x is None else x.detach().numpy() for x in operands]
        results = [None if y is None else torch.from_numpy(y) for y in call_all(primitive, *arrays)]
        ctx.primitive = primitive
        ctx.wanted = tuple(i for i, needed in enumerate(ctx.needs_input_grad[1:]) if needed)
        ctx.operands = [None if x is None else SimpleNamespace(shape=x.shape) for x in arrays]
        for index in primitive.kept_operands(ctx.wanted):
            ctx.operands[index] = operands[index]
        ctx.kept_results = [results[index] for index in primitive.kept_results]
        ctx.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    def backward(ctx, *upstream):
        gradients = {}
        if any(gy is not None for gy in upstream):
            at = Pullback(ctx.wanted, upstream, ctx.operands, ctx.kept_results, OnTensors.apply)
            gradients = dict(zip(ctx.wanted, ctx.primitive.derivative(at), strict=True))
        return None, *map(gradients.get, range(len(ctx.operands)))


@pytest.mark.parametrize("kernel", WITH_RULES)
def test_a_rule_passes_pytorchs_checks(kernel):
    use = uses_of(kernel)[0]
    tensors = [
        None if x is None else torch.tensor(x.copy(), requires_grad=role.gradient == "computed")
        for x, role in zip(use.operands, use.kind.operands.values(), strict=True)
    ]

    def function(*operands):
        results = OnTensors.apply(use.primitive(), *operands)
        return tuple(y for y in results if y is not None and y.is_floating_point())

    assert torch.autograd.gradcheck(function, tensors, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, tensors, fast_mode=True)
