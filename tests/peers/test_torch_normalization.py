"""The normalisations against PyTorch's, and their running statistics through the adapter."""

import pytest
import torch
from torch.nn import functional

import cupyops.torch as ops
from tests.normalization.builders import batch_norm, each_kind, instance_norm, layer_norm
from tests.operators.checks import assert_close, derivative_values
from tests.peers.adapted import operands

TRACKING = [
    batch_norm((3, 6, 4, 5), running=True, momentum=0.3).labelled("tracking"),
    instance_norm((3, 6, 4, 5), running=True, momentum=0.3).labelled("tracking"),
]
CALLS = [
    *each_kind((3, 6, 4, 5), groups=2, eps=0.01),
    *TRACKING,
    batch_norm((7, 18)).labelled("vectors"),
    instance_norm((3, 6, 5), running=True, use_input_stats=False).labelled("frozen"),
    layer_norm((2, 3, 4, 5), axes=2).labelled("planes"),
]


def through(library, call, tensors):
    return getattr(library, call.name)(**tensors, **call.options)


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_values_statistics_and_two_derivatives(device, call):
    arrays, tensors = call.put(device), operands(call)
    y = through(functional, call, tensors)
    assert_close(device.get(call(arrays)[0]), y.detach().numpy())
    for key in call.constants:
        assert_close(device.get(arrays[key]), tensors[key].numpy(), what=key)

    first, _ = derivative_values(call, device, order=1)
    second, given = derivative_values(call, device, order=2)
    inputs = {key: tensors[key] for key in call.inputs}
    gy = torch.tensor(given["cotangent 1 of result"], requires_grad=True)
    grads = torch.autograd.grad(y, list(inputs.values()), gy, create_graph=True)
    for key, grad in zip(inputs, grads, strict=True):
        assert_close(first[key], grad.detach().numpy(), what=key)
    torch.autograd.backward(grads, [torch.tensor(given[f"cotangent 2 of {key}"]) for key in inputs])
    for key, tensor in {**inputs, "cotangent 1 of result": gy}.items():
        if key != "bias":
            assert_close(second[key], tensor.grad.numpy(), what=key)


@pytest.mark.cpu
@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize("call", TRACKING, ids=str)
def test_each_forward_call_updates_the_tensors_once(call, moved):
    """Backward repeats forward if a hook has moved the saved tensors."""
    ours, theirs = operands(call), operands(call)
    pack = (lambda t: t.detach().clone()) if moved else torch.Tensor.detach
    with torch.autograd.graph.saved_tensors_hooks(pack, lambda t: t):
        loss = sum(through(ops, call, ours).pow(3).sum() for _ in range(2))
    loss.backward()
    sum(through(functional, call, theirs).pow(3).sum() for _ in range(2)).backward()
    for key in call.arrays:
        torch.testing.assert_close(ours[key], theirs[key])
        torch.testing.assert_close(ours[key].grad, theirs[key].grad)


@pytest.mark.cpu
def test_statistics_may_be_updated_before_an_earlier_calls_backward():
    call = TRACKING[0]
    tensors, untouched = operands(call), operands(call)
    frozen = call.having(training=False)
    losses = [through(ops, each, tensors).sum() for each in (frozen, call, call)]
    through(functional, frozen, untouched).sum().backward()
    sum(losses).backward()
    torch.testing.assert_close(tensors["input"].grad, untouched["input"].grad)


@pytest.mark.cpu
@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_narrow_input(dtype, wide):
    call, kept_in = TRACKING[0], torch.float32 if wide else dtype
    tensors = operands(call, lambda array: torch.tensor(array).to(kept_in))
    tensors["input"] = tensors["input"].to(dtype)
    exact = {key: tensor.detach().double() for key, tensor in tensors.items()}
    y = through(ops, call, tensors)
    torch.testing.assert_close(y, through(functional, call, exact).to(dtype))
    for key in call.constants:
        torch.testing.assert_close(tensors[key], exact[key].to(kept_in))
    assert torch.autograd.grad(y.sum(), tensors["bias"])[0].tolist() == [60] * 6


@pytest.mark.cpu
def test_statistics_that_cannot_be_updated():
    x, mean = torch.randn(4, 3), torch.zeros(3)
    with torch.inference_mode():
        made_for_inference = torch.ones(3)
    for var in (torch.ones(1).expand(3), made_for_inference, torch.ones(3, requires_grad=True)):
        with pytest.raises(ValueError, match="batch_norm: expected running_var"):
            ops.batch_norm(x, mean, var, training=True)
    assert not mean.any()
