"""Gradient penalties through cupyops.torch, under the losses that people train with.

Where a second derivative vanishes, PyTorch may pass on a "zero tensor", which has no memory.
"""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import cupyops.torch as ops
from tests.operators.seeded import normal
from tests.peers.adapted import DIFFERENTIABLE, first, on_tensors

STEP = 1e-6


def target(t):
    return torch.full_like(t, 0.3)


def last_class(t):
    return torch.full((1,), t.numel() - 1, device=t.device)


LOSSES = {
    "abs": lambda t: t.abs().sum(),
    "l1": lambda t: F.l1_loss(t, target(t), reduction="sum"),
    "l2": lambda t: F.mse_loss(t, target(t)),
    "smooth_l1": lambda t: F.smooth_l1_loss(t, target(t), beta=0.53, reduction="sum"),
    "huber": lambda t: F.huber_loss(t, target(t), delta=0.53, reduction="sum"),
    "hinge": lambda t: F.relu(0.37 - t).sum(),
    "sign": lambda t: (t.sign() * t + t.sgn() * t).sum(),
    "clamp": lambda t: t.clamp(-0.41, 0.73).sum(),
    "1-norm": lambda t: torch.linalg.vector_norm(t, 1),
    "2-norm": lambda t: torch.linalg.vector_norm(t - 0.3),
    "inf-norm": lambda t: torch.linalg.vector_norm(t, torch.inf),
    "max": lambda t: t.amax(-1).sum(),
    "total_variation": lambda t: t.flatten().diff().abs().sum(),
    "cross_entropy": lambda t: F.cross_entropy(t.reshape(1, -1), last_class(t)),
    "bce": lambda t: F.binary_cross_entropy_with_logits(t, target(t)),
}


def assert_penalty_has_the_right_gradient(call, loss, put):
    """Apply a loss to the result and again to its gradients, and check by central differences."""
    function = on_tensors(call, put)
    # A learnt gain after the operator keeps even a piecewise linear loss's penalty from being flat.
    points = [put(array) for array in (*call.inputs.values(), np.array(1.1))]
    directions = [put(normal(*point.shape, seed=7)) for point in points]

    def penalty(step):
        moved = [(x + step * d).requires_grad_() for x, d in zip(points, directions, strict=True)]
        *inputs, gain = moved
        gxs = torch.autograd.grad(loss(gain * first(function(*inputs))), inputs, create_graph=True)
        return sum(map(loss, gxs)), moved

    numeric = (penalty(STEP)[0] - penalty(-STEP)[0]).item() / (2 * STEP)
    value, inputs = penalty(0)
    gradients = torch.autograd.grad(value, inputs, materialize_grads=True)
    analytic = sum((g * d).sum() for g, d in zip(gradients, directions, strict=True)).item()
    # The differences carry the penalty's own rounding error, divided by the step.
    assert abs(analytic - numeric) <= 1e-7 * (1 + abs(value.item()))


@pytest.mark.parametrize("call", DIFFERENTIABLE, ids=str)
@pytest.mark.parametrize("loss", LOSSES)
def test_every_operator_under_every_loss(put, loss, call):
    assert_penalty_has_the_right_gradient(call, LOSSES[loss], put)


def test_an_l1_penalty_on_ones(put):
    x, w = (put(np.ones((1, 1, n, n), np.float32)).requires_grad_() for n in (8, 3))
    (gx,) = torch.autograd.grad(ops.conv2d(x, w).abs().sum(), x, create_graph=True)
    gx.sum().backward()
    assert_close(w.grad, torch.full_like(w, 36))
    assert_close(x.grad, torch.zeros_like(x))


@pytest.mark.parametrize("loss", LOSSES)
def test_three_orders_of_a_small_network_equal_pytorchs(put, loss):
    def third_derivatives(library, put):
        shapes = (2, 2, 7, 7), (3, 2, 3, 3), (3, 2, 2, 2)
        x, w, v = inputs = [put(normal(*shape)).requires_grad_() for shape in shapes]
        pooled = library.max_pool2d(library.conv2d(x, w, padding=1), 2)
        results = [library.conv_transpose2d(pooled, v)]
        for _ in range(3):
            total = sum(map(LOSSES[loss], results))
            results = torch.autograd.grad(total, inputs, create_graph=True, materialize_grads=True)
        return [result.cpu().clone() for result in results]

    assert_close(third_derivatives(ops, put), third_derivatives(F, torch.tensor))
