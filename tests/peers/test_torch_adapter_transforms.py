"""Forward mode, batched gradients and `torch.func`, against finite differences and plain loops."""

import pytest
import torch
from torch import func
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.testing import assert_close

import cupyops.torch as ops
from tests.peers.adapted import (
    EVERY_CALL,
    VARIANTS,
    Recording,
    first,
    leaves,
    on_tensors,
    operands,
    random_like,
    result,
)

pytestmark = [pytest.mark.cpu, pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprec")]
DIFFERENTIABLE = [call for call in VARIANTS if call.inputs]
SUPPRESSING = [call for call in VARIANTS if "nms" in call.name]


@pytest.mark.parametrize("call", [call for call in EVERY_CALL if call.inputs], ids=str)
def test_three_orders_pass_pytorchs_checks_in_both_modes(call):
    function, inputs = on_tensors(call), leaves(call)
    gy = random_like(first(function(*inputs)), 1).requires_grad_()
    fast = {"fast_mode": True, "check_batched_grad": True}

    def gradients(gy, *xs):
        return torch.autograd.grad(first(function(*xs)), xs, gy, create_graph=True)

    assert gradcheck(
        function, inputs, check_forward_ad=True, check_batched_forward_grad=True, **fast
    )
    assert gradgradcheck(function, inputs, check_fwd_over_rev=True, **fast)
    assert gradgradcheck(gradients, [gy, *inputs], check_fwd_over_rev=True, **fast)


def along_two_directions(call):
    """Make a function from two numbers to two, in which every input moves."""
    function, points = on_tensors(call), [x.detach() for x in leaves(call)]
    directions = [random_like(x, seed, 2) for seed, x in enumerate(points)]
    weights = random_like(first(function(*points)), 9, 2).flatten(1)

    def reduced(t):
        moved = [x + torch.tensordot(t, d, 1) for x, d in zip(points, directions, strict=True)]
        return weights @ first(function(*moved)).sin().flatten()

    return reduced, torch.zeros(2, dtype=torch.float64)


def by_loops(function):
    return lambda t: torch.autograd.functional.jacobian(function, t, create_graph=True)


@pytest.mark.parametrize("call", DIFFERENTIABLE, ids=str)
def test_transforms_agree_with_plain_backward_passes(call):
    function, t = along_two_directions(call)
    jacobian, hessian = by_loops(function)(t), by_loops(by_loops(function))(t)
    assert_close(func.grad(lambda t: function(t).sum())(t), jacobian.sum(0))
    assert_close(func.jvp(function, (t,), (t + 1,)), (function(t), jacobian.sum(1)))
    assert_close(torch.autograd.functional.jacobian(function, t, vectorize=True), jacobian)
    assert_close(func.hessian(function)(t), hessian)
    for inner in func.jacrev, func.jacfwd:
        assert_close(inner(function)(t), jacobian)
        for outer in func.jacrev, func.jacfwd:
            assert_close(outer(inner(function))(t), hessian)


@pytest.mark.parametrize("count", [0, 3])
@pytest.mark.parametrize("call", [c for c in VARIANTS if "nms" not in c.name], ids=str)
def test_vmap_over_each_operand_and_over_all(call, count):
    tensors = {key: tensor.detach() for key, tensor in operands(call).items()}
    items = [{key: x.roll(shift, 0) for key, x in tensors.items()} for shift in range(3)]
    for keys in [*[[key] for key in tensors], list(tensors)]:

        def function(mapped):
            return result(call, tensors | mapped)

        mapped = {key: torch.stack([item[key] for item in items], -1)[..., :count] for key in keys}
        expected = torch.stack([function({key: item[key] for key in keys}) for item in items])
        assert_close(func.vmap(function, in_dims=-1)(mapped), expected[:count])


@pytest.mark.parametrize("call", DIFFERENTIABLE, ids=str)
def test_gradients_inside_and_outside_vmap(call):
    function, (x, *rest) = on_tensors(call), leaves(call)
    xs = (x.detach() + random_like(x, 1, 3)).requires_grad_()

    def loss(x, *rest):
        return first(function(x, *rest)).sin().sum()

    rows = [torch.autograd.grad(loss(x, *rest), [x, *rest]) for x in xs]
    expected = [torch.stack(column) for column in zip(*rows, strict=True)]
    axes = (0, *[None] * len(rest))
    per_item = func.vmap(func.grad(loss, tuple(range(len(axes)))), axes)(xs, *rest)
    assert_close(per_item, expected)
    summed = torch.autograd.grad(func.vmap(loss, axes)(xs, *rest).sum(), [xs, *rest])
    assert_close(summed, [expected[0], *[column.sum(0) for column in expected[1:]]])


def test_vmap_over_images_is_one_call_of_each_kernel():
    w = torch.ones(2, 1, 3, 3)

    def loss(x):
        return ops.max_pool2d(ops.conv2d(x, w), 2).sum()

    with Recording() as recording:
        func.vmap(func.grad(loss))(torch.ones(5, 1, 6, 6))
    assert len(recording.calls) == 4


@pytest.mark.parametrize("shape", [(3, 6, 6), (3, 2, 6, 6)])
def test_vmap_keeps_items_apart_that_have_no_batch_axis(shape):
    def function(x):
        y, indices = ops.max_pool2d(ops.pad(x, (1, 1, 1, 1), "reflect"), 2, return_indices=True)
        return ops.avg_pool2d(ops.max_unpool2d(y, indices, 2), 3).square().sum()

    xs = torch.randn(shape)
    assert_close(func.vmap(func.grad(function))(xs), torch.stack([*map(func.grad(function), xs)]))


def test_vmap_over_listed_boxes():
    x, boxes = torch.randn(2, 1, 6, 6), torch.rand(3, 2, 4, 4).cumsum(-1)

    def function(boxes):
        return ops.roi_align(x, list(boxes), 2)

    assert_close(func.vmap(function)(boxes), torch.stack([*map(function, boxes)]))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("call", DIFFERENTIABLE, ids=str)
def test_a_narrow_tangent_is_rounded_once(call, dtype):
    points = tuple(x.detach() for x in leaves(call, dtype))
    moves = tuple(random_like(x, seed) for seed, x in enumerate(points))

    def tangent(dtype):
        primals, tangents = ([x.to(dtype) for x in xs] for xs in (points, moves))
        return func.jvp(lambda *xs: first(on_tensors(call)(*xs)), (*primals,), (*tangents,))[1]

    assert_close(tangent(dtype), tangent(torch.float32).to(dtype))


def test_changing_a_dual_result_leaves_its_operands_tangents_alone():
    ones = torch.ones(1, 1, 1)
    with forward_ad.dual_level():
        for name, operand in ("residual", ones), ("bias", ones[0, 0]):
            dual = forward_ad.make_dual(operand.clone(), operand.clone())
            y = ops.conv1d(ones, ones, **{name: dual}).mul_(3)
            assert [forward_ad.unpack_dual(x).tangent.item() for x in (y, dual)] == [3, 1]


def test_functionalize():
    x = torch.randn(1, 4, 4)
    pooled = func.functionalize(lambda x: ops.max_pool2d(x.clone().add_(1), 2).mul_(2))(x)
    assert_close(pooled, torch.nn.functional.max_pool2d(x + 1, 2) * 2)


def test_a_derivative_that_we_lack_is_refused_however_it_is_asked_for():
    boxes, x, ones = torch.rand(2, 3, 4).cumsum(-1), torch.randn(4, 3), torch.ones(2, 3)
    for function, point in [
        (lambda boxes: ops.box_iou(boxes, boxes.detach()).sum(), boxes),
        (lambda mean: ops.batch_norm(x, mean, ones[0]).sum(), ones),
    ]:
        for transform in func.jacfwd, func.jacrev:
            with pytest.raises(ValueError, match="no gradient, since cupyops gives it none"):
                transform(func.vmap(function))(point)


@pytest.mark.parametrize("call", SUPPRESSING, ids=str)
def test_suppression_runs_under_derivatives_but_not_under_vmap(call):
    tensors = operands(call)
    scores = tensors["scores"].double()
    kept = torch.zeros_like(scores).index_fill(0, result(call, tensors), 1)

    def total(scores):
        return scores[result(call, tensors | {"scores": scores})].sum()

    assert_close(func.grad(total)(scores), kept)
    assert_close(func.jacfwd(total)(scores), kept)
    with pytest.raises(RuntimeError, match=rf"cupyops\.torch\.{call.name} cannot be mapped"):
        func.vmap(total)(scores[None])


def test_running_statistics_under_vmap():
    xs, means, variances = torch.randn(2, 5, 3), torch.zeros(2, 3), torch.ones(2, 3)

    def train(x, mean, variance):
        return ops.batch_norm(x, mean, variance, training=True)

    func.vmap(train)(xs, means, variances)
    assert_close((means, variances), (0.1 * xs.mean(1), 0.9 + 0.1 * xs.var(1)))
    with pytest.raises(RuntimeError, match=r"batch_norm: cupyops\.torch cannot update"):
        func.vmap(train, (0, None, None))(xs, means[0], variances[0])


def test_a_size_may_be_a_tensor_that_is_made_inside_a_derivative():
    def total(x):
        return ops.adaptive_avg_pool1d(x, torch.tensor([2])).sum()

    for transform in func.grad, func.jacfwd:
        assert_close(transform(total)(torch.ones(1, 4)), torch.full((1, 4), 0.5))
