"""Tensors whose memory does not simply hold their values give the right result or a TypeError."""

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close
from torch.utils._pytree import tree_map_only

import cupyops
import cupyops.torch as ops
from tests.operators.seeded import normal
from tests.peers.adapted import CALLS, DEFORM, EVERY_CALL, operands, result

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


class Ordinary(torch.Tensor):
    pass


class Wrapper(torch.Tensor):
    """A subclass with no memory of its own, whose dispatch decides its values."""

    def __new__(cls, inner):
        traits = {"strides": inner.stride(), "dtype": inner.dtype, "device": inner.device}
        self = torch.Tensor._make_wrapper_subclass(cls, inner.shape, **traits)
        self.inner = inner
        return self

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        args, kwargs = tree_map_only(cls, lambda t: t.inner, (args, kwargs or {}))
        return tree_map_only(torch.Tensor, cls, function(*args, **kwargs))


def zero_tensor(t):
    return torch._efficientzerotensor(t.shape, dtype=t.dtype, device=t.device)


def zero_tensor_view(t):
    """Its offset makes its pointer look valid."""
    return zero_tensor(torch.stack([t, t]))[1]


def resized(t, nbytes):
    t.untyped_storage().resize_(nbytes)
    return t


def strided_past_its_storage(t):
    """Its storage has room for all its elements, but not for the gaps between them."""
    return resized(torch.stack([t, t, t], -1)[..., 1], t.nbytes)


def without_memory(t):
    storage = torch._C._construct_storage_from_data_pointer(0, t.device, t.nbytes)
    return t.new_empty(0).set_(storage, 0, t.shape, t.stride())


# Each turns a tensor into one that reads as the second function's result.
READABLE = {
    "zero": (zero_tensor, torch.zeros_like),
    "view of zero": (zero_tensor_view, torch.zeros_like),
    "negative bit": (lambda t: torch._neg_view(-t), torch.clone),
    "subclass": (lambda t: t.as_subclass(Ordinary), torch.clone),
    "wrapper": (Wrapper, torch.clone),
    "parameter": (lambda t: torch.nn.Parameter(t, requires_grad=False), torch.clone),
}
# Each is keyed by the words that name its cause.
UNREADABLE = {
    "UninitializedParameter": lambda t: torch.nn.UninitializedParameter(),
    "a nested tensor": lambda t: torch.nested.as_nested_tensor([t, t]),
    "nested": lambda t: torch.nested.as_nested_tensor([t[None]], layout=torch.jagged),
    "a quantized tensor": lambda t: torch.quantize_per_tensor(t.float(), 1, 0, torch.qint8),
    "dtype torch.complex128": lambda t: t.cdouble().conj(),
    "dtype torch.float8_e5m2": lambda t: t.to(torch.float8_e5m2),
    "sparse_coo": torch.Tensor.to_sparse,
    "resized to 0": lambda t: resized(t.clone(), 0),
    "storage was resized to 0": lambda t: resized(torch.stack([t, t]).bfloat16()[1], 0),
    "resized to 1": lambda t: resized(t.clone(), 1),
    "whose storage was resized": strided_past_its_storage,
    "storage has no memory": without_memory,
}
# Autograd itself rejects a gradient of another shape, dtype or device.
UPSTREAM_CAUSES = [
    "sparse_coo",
    "resized to 0",
    "whose storage was resized",
    "storage has no memory",
]


def assert_same(actual, expected):
    actual = tree_map_only(Wrapper, lambda t: t.inner, actual)
    assert_close(actual, expected, equal_nan=True, allow_subclasses=True)


@pytest.mark.cpu
@pytest.mark.parametrize("kind", READABLE)
@pytest.mark.parametrize("call", CALLS, ids=str)
def test_each_operand_may_be_of_a_readable_kind(call, kind):
    tensors = operands(call)
    for key, tensor in tensors.items():
        variants = [tensors | {key: make(tensor.detach())} for make in READABLE[kind]]
        ys = [result(call, named) for named in variants]
        assert_same(*ys)
        if others := [tensors[other] for other in call.inputs if other != key]:
            assert_same(*(torch.autograd.grad(y.square().sum(), others) for y in ys))


@pytest.mark.parametrize("kind", READABLE)
def test_upstream_gradients_of_each_order_may_be_of_a_readable_kind(put, kind):
    def three_orders(make):
        tensors = operands(DEFORM, put)
        ys, orders = [result(DEFORM, tensors)], []
        for _ in range(3):
            gys = [make(put(normal(*y.shape))) for y in ys]
            gxs = torch.autograd.grad(
                ys, list(tensors.values()), gys, create_graph=True, allow_unused=True
            )
            ys = [gx for gx in gxs if gx is not None]
            orders.append(ys)
        return orders

    assert_same(*map(three_orders, READABLE[kind]))


@pytest.mark.parametrize("kind", READABLE)
def test_options_and_listed_boxes_may_be_of_a_readable_kind(put, kind):
    x, one, boxes = put(normal(1, 1, 4, 4)), put(np.array(1)), put(np.array([[0.0, 1, 3, 3]]))
    if kind != "wrapper":
        assert_same(*(ops.max_pool2d(x, 3, padding=(make(one), 1)) for make in READABLE[kind]))
    assert_same(*(ops.roi_align(x, [make(boxes)], 2) for make in READABLE[kind]))


@pytest.mark.cpu
@pytest.mark.parametrize("cause", UNREADABLE)
def test_every_operand_is_refused_if_unreadable(cause):
    for call in CALLS:
        tensors = operands(call)
        for key, tensor in tensors.items():
            unreadable = UNREADABLE[cause](tensor.detach())
            with pytest.raises(TypeError, match=f"{call.name}: expected {key} .*cupyops.*{cause}"):
                result(call, tensors | {key: unreadable})


@pytest.mark.cpu
@pytest.mark.parametrize("cause", UNREADABLE)
def test_options_and_listed_boxes_are_refused_if_unreadable(cause):
    x, make = torch.ones(1, 1, 4, 4), UNREADABLE[cause]
    size, height, boxes = make(torch.tensor([2, 2])), make(torch.tensor([2])), make(x[0, 0])
    with pytest.raises(TypeError, match=f"max_pool2d: expected kernel_size .*{cause}"):
        ops.max_pool2d(x, size)
    with pytest.raises(TypeError, match=f"adaptive_avg_pool2d: expected output_size .*{cause}"):
        ops.adaptive_avg_pool2d(x, (height, 2))
    with pytest.raises(TypeError, match=rf"roi_pool: expected boxes\[0\] .*{cause}"):
        ops.roi_pool(x, [boxes], 2)


@pytest.mark.cpu
@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("cause", UPSTREAM_CAUSES)
def test_an_unreadable_upstream_gradient_is_refused(cause, order):
    x, w = torch.ones(1, 1, 4, requires_grad=True), torch.ones(1, 1, 2, requires_grad=True)
    y = ops.conv1d(x, w)
    if order == 2:
        (y,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    with pytest.raises(TypeError, match=f"conv1d: expected the upstream gradient .*{cause}"):
        y.backward(UNREADABLE[cause](torch.ones_like(y)))


def test_a_saved_operand_must_have_its_storage_back_before_backward(put):
    """Sharded training frees a weight's storage after forward, and refills it for backward."""
    x, w = (put(np.ones((1, 1, n))).requires_grad_() for n in (4, 2))
    loss = ops.conv1d(x, w).sum()
    resized(w, 0)
    with pytest.raises(TypeError, match=r"conv1d: expected each tensor saved .*resized to 0"):
        loss.backward(retain_graph=True)
    resized(w, w.nbytes).data.fill_(1)
    loss.backward()
    assert x.grad.tolist() == [[[1, 2, 2, 1]]]


@pytest.mark.cpu
@pytest.mark.parametrize("kind", [Ordinary, Wrapper])
def test_a_subclass_gives_its_own_kind_of_result(kind):
    assert type(ops.max_pool1d(kind(torch.ones(1, 4)), 2)) is kind


@pytest.mark.cpu
def test_a_subclass_that_does_not_know_the_operator_refuses_it():
    x = torch.ones(1, 4)
    with pytest.raises(TypeError, match="cupyops"):
        ops.avg_pool1d(torch.masked.masked_tensor(x, x > 0), 2)


def outline(tensor):
    return tensor.shape, tensor.dtype, tensor.stride(), tensor.requires_grad


@pytest.mark.cpu
@pytest.mark.parametrize("memory_format", ["contiguous", "channels_last"])
@pytest.mark.parametrize("call", [c for c in EVERY_CALL if "nms" not in c.name], ids=str)
def test_meta_and_fake_tensors_give_the_outlines_of_results_and_gradients(call, memory_format):
    def outlines(convert):
        tensors = {key: convert(x) for key, x in operands(call.astype(np.float32)).items()}
        with cupyops.using_config("memory_format", memory_format):
            y = result(call, tensors)
        xs = [tensors[key] for key in call.inputs]
        return [outline(t) for t in (y, *(torch.autograd.grad(y, xs, y) if xs else ()))]

    expected = outlines(torch.clone)
    assert outlines(lambda x: x.to("meta")) == expected
    assert outlines(FakeTensorMode().from_tensor) == expected


@pytest.mark.cpu
def test_what_needs_values_refuses_a_tensor_that_has_none():
    x, size = torch.ones(1, 4, 4), torch.tensor([2, 2])
    with pytest.raises(RuntimeError, match=r"nms: cupyops\.torch\.nms cannot run on meta"):
        ops.nms(x[0].to("meta"), x[0, 0].to("meta"), 0.5)
    for valueless in size.to("meta"), FakeTensorMode().from_tensor(size), Wrapper(size):
        with pytest.raises(TypeError, match="expected output_size to have values that cupyops"):
            ops.adaptive_avg_pool2d(x, valueless)


@pytest.mark.cpu
def test_a_real_tensor_under_a_fake_mode_gives_a_fake_result():
    x = torch.ones(1, 4)
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        assert ops.avg_pool1d(x, 2).fake_mode is mode
