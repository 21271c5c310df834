"""cupyops.torch inside PyTorch's autograd and modes."""

import gc
import importlib
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import cupyops
import cupyops.torch as ops
from cupyops.torch import kernels, sharing
from tests.peers.adapted import (
    ADAPTED,
    DEFORM,
    DIFFERENTIABLE,
    first,
    leaves,
    on_tensors,
    penalty_gradients,
)

pytestmark = pytest.mark.cpu
BOXES = torch.tensor([[0, 0.5, 1, 4, 5], [1, 2, 1.5, 5, 3]])


def test_every_operator_is_offered_under_its_name():
    names = ADAPTED
    assert names == {name for name in ops.__all__ if name.islower()}
    assert {getattr(ops, name).__name__ for name in names} == names
    assert pickle.loads(pickle.dumps(ops.roi_align)) is ops.roi_align


def test_operands_are_shared_and_stay_resizable():
    tensor = torch.zeros(4, 6, requires_grad=True).T[::2]
    (array,) = sharing.to_arrays([tensor])
    assert (array.ctypes.data, array.strides) == (tensor.data_ptr(), (8, 24))
    assert tensor.untyped_storage().resizable()


@pytest.mark.parametrize("memory_format", ["contiguous", "channels_last"])
@pytest.mark.parametrize("extra", [-1, 0, 1])
def test_only_a_large_result_is_not_pytorchs_own(extra, memory_format):
    x, length = torch.tensor([[[1.0], [2.0]]]), kernels.CACHED_FROM // 8 + extra
    with cupyops.using_config("memory_format", memory_format):
        y, outline = ops.interpolate(x, length), ops.interpolate(x.to("meta"), length)
    assert y.stride() == outline.stride()
    assert torch.equal(y, x.expand_as(y))
    assert y.untyped_storage().resizable() == (extra < 0)


def test_the_profiler_sees_each_kernel():
    x = torch.ones(1, 4, requires_grad=True)
    with torch.profiler.profile() as profile:
        ops.avg_pool1d(x, 2).sum().backward()
    assert {"cupyops::avg_pool", "cupyops::avg_pool_transpose"} <= {
        e.name for e in profile.events()
    }


def test_a_node_called_by_hand_inside_another_pass_gives_every_gradient():
    x, w, other = (torch.ones(1, 1, 1, requires_grad=True) for _ in range(3))
    y, found = ops.conv1d(x, w), []
    other.register_hook(lambda gy: found.extend(y.grad_fn.apply(gy)[2:4]))
    other.sum().backward()
    assert [gradient.item() for gradient in found] == [1, 1]


def test_no_kernel_runs_twice_or_for_an_unwanted_gradient(monkeypatch):
    calls = []
    for name in "conv", "conv_input_grad", "conv_weight_grad":
        kernel = getattr(cupyops.cpu, name)
        monkeypatch.setattr(
            cupyops.cpu, name, lambda *a, n=name, k=kernel: calls.append(n) or k(*a)
        )
    x, w = torch.ones(1, 1, 4, requires_grad=True), torch.ones(1, 1, 2)
    ops.conv1d(x, w).sum().backward()
    assert calls == ["conv", "conv_input_grad"]
    y = ops.conv1d(x, w.requires_grad_()).sum()
    torch.autograd.grad(y, x, retain_graph=True)
    y.backward(inputs=w)
    assert calls[2:] == ["conv", "conv_input_grad", "conv_weight_grad"]


@pytest.mark.parametrize("call", DIFFERENTIABLE, ids=str)
def test_a_gradient_may_be_penalised_even_if_it_is_constant(call):
    inputs = leaves(call)
    for gx in torch.autograd.grad(
        first(on_tensors(call)(*inputs)).sum(), inputs, create_graph=True
    ):
        assert gx.requires_grad
        gx.square().sum().backward(retain_graph=True)


@pytest.mark.parametrize("changed", DEFORM.inputs)
def test_an_input_changed_in_place_is_noticed(changed):
    inputs = dict(zip(DEFORM.inputs, leaves(DEFORM), strict=True))
    y = on_tensors(DEFORM)(*inputs.values())
    inputs[changed].detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.parametrize("other", [torch.ones(1, 1, 1), torch.ones(2, 1, 2).double()])
def test_an_input_whose_data_was_replaced_is_noticed(other):
    x, w = torch.ones(1, 1, 4, requires_grad=True), torch.ones(2, 1, 2, requires_grad=True)
    loss = ops.conv1d(x, w).sum()
    w.data = other
    with pytest.raises(RuntimeError, match=r"conv1d: expected the tensors that cupyops\.torch"):
        loss.backward()


def test_boxes_and_indices_changed_in_place_are_noticed():
    x, boxes = torch.randn(2, 1, 6, 6, requires_grad=True), BOXES.clone()
    for y, changed in (ops.roi_align(x, boxes, 2), boxes), ops.adaptive_max_pool2d(x, 2, True):
        changed.zero_()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()


@pytest.mark.parametrize("activation", ["relu", "relu6", "leaky_relu", "silu"])
def test_an_activated_result_may_be_changed_in_place(activation):
    x, same = (torch.tensor([[[-1.0, 2.0]]], requires_grad=True) for _ in range(2))
    y = ops.conv1d(x, torch.ones(1, 1, 1), activation=activation)
    y += 5
    y.sum().backward()
    getattr(torch.nn.functional, activation)(same).sum().backward()
    assert_close(x.grad, same.grad)


def test_a_result_may_be_changed_in_place():
    function, inputs = on_tensors(DEFORM), leaves(DEFORM)
    assert_close(
        penalty_gradients(lambda *xs: function(*xs).relu_(), inputs),
        penalty_gradients(lambda *xs: function(*xs).relu(), inputs),
    )


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_modes_without_gradients(mode):
    function, inputs = on_tensors(DEFORM), leaves(DEFORM)
    with mode():
        y = function(*[x + 0 for x in inputs[:1]], *inputs[1:])
    assert not y.requires_grad
    assert_close(y, function(*inputs))


def test_only_pytorchs_mode_decides_whether_there_is_a_gradient():
    x = torch.ones(1, 4, requires_grad=True)
    with cupyops.no_backprop_mode():
        ops.avg_pool1d(x, 2).sum().backward()
    assert_close(x.grad, torch.full((1, 4), 0.5))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_mixes_a_narrow_input_with_float32_weights(dtype):
    function, (x, *rest) = on_tensors(DEFORM), leaves(DEFORM, torch.float32)
    with torch.autocast("cpu", dtype):
        y = function(x.to(dtype), *rest)
    expected = function(x.to(dtype).float(), *rest).to(dtype)
    assert_close(y, expected, atol=0, rtol=0)
    assert_close(*(torch.autograd.grad(z.sum(), [x, *rest]) for z in (y, expected)))
    with pytest.raises(TypeError, match=f"dtype of input, {dtype}, got torch.float32"):
        function(x.to(dtype), *rest)


def test_bfloat16_is_computed_in_float32():
    x = torch.randn(2, 3, 6, 6).bfloat16()
    expected = ops.roi_align(x.float(), BOXES, 2).bfloat16()
    assert_close(ops.roi_align(x, BOXES.bfloat16(), 2), expected, atol=0, rtol=0)
    assert_close(ops.max_pool2d(x, 2, return_indices=True), torch.nn.MaxPool2d(2, 2, 0, 1, True)(x))


def test_saved_tensors_may_be_dropped_or_moved():
    function, inputs = on_tensors(DEFORM), leaves(DEFORM)
    expected = penalty_gradients(function, inputs)
    recomputed = penalty_gradients(
        lambda *xs: checkpoint(function, *xs, use_reentrant=False), inputs
    )
    with torch.autograd.graph.saved_tensors_hooks(lambda t: t.detach().clone(), lambda t: t):
        moved = penalty_gradients(function, inputs)
    assert_close(recomputed, expected)
    assert_close(moved, expected)


def test_saved_tensors_may_come_back_as_aliases():
    function, inputs = on_tensors(DEFORM), leaves(DEFORM)
    with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda t: t):
        aliased = penalty_gradients(function, inputs)
    assert_close(aliased, penalty_gradients(function, inputs))


def test_backward_frees_the_input_unless_the_graph_is_retained():
    array, w = np.ones((1, 1, 4)), torch.ones(1, 1, 2, dtype=torch.float64, requires_grad=True)
    memory, loss = weakref.ref(array), ops.conv1d(torch.from_numpy(array), w).sum()
    del array
    loss.backward(retain_graph=True)
    assert memory() is not None
    loss.backward()
    assert memory() is None
    assert w.grad.tolist() == [[[6, 6]]]


def test_a_thousand_steps_leak_nothing():
    w, arrays = torch.ones(1, 1, 2, requires_grad=True), weakref.WeakValueDictionary()

    def steps(count):
        for step in range(count):
            arrays[step] = array = np.ones((1, 1, 8), np.float32)
            x = torch.from_numpy(array).requires_grad_()
            penalty_gradients(ops.conv1d, [x, w])
            ops.max_pool1d(x, 2, return_indices=True)  # never differentiated
        return len(gc.get_objects())

    gc.disable()
    try:
        before, after = steps(2), steps(1000)
    finally:
        gc.enable()
    assert not arrays
    assert after - before < 100


def test_arguments_as_pytorch_users_pass_them():
    x = torch.randn(2, 3, 6, 6).to(memory_format=torch.channels_last).requires_grad_()
    listed = [BOXES[:1, 1:].requires_grad_(), BOXES[1:, 1:]]
    y = ops.roi_align(x, listed, torch.Size([2, 2]), torch.tensor(0.5))
    assert_close(y, ops.roi_align(x.contiguous(), BOXES, 2, 0.5))
    y.sum().backward()
    assert listed[0].grad is None
    (gx,) = torch.autograd.grad(ops.roi_pool(x, BOXES[:0], 2).sum(), x)
    assert_close(gx, torch.zeros_like(x))
    assert ops.max_pool2d(x > 0, 2).dtype == torch.bool


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda x: ops.conv2d(x, x.numpy()), TypeError, "weight .*Tensor, got numpy.ndarray"),
        (lambda x: ops.roi_pool(x, [None], 2), TypeError, r"boxes\[0\] .*Tensor, got None"),
        (
            lambda x: ops.conv2d(x, x.to("meta")),
            TypeError,
            "conv2d: expected weight .* device .* got meta",
        ),
        (lambda x: ops.max_pool2d(x.to_sparse(), 2), TypeError, "dense .* got torch.sparse_coo"),
        (lambda x: ops.max_pool2d(x), TypeError, r"max_pool2d\(\) missing .*kernel_size"),
        (lambda x: ops.max_pool2d(x, 0), ValueError, "max_pool2d: expected kernel_size"),
        (lambda x: ops.box_iou(x[0, 0], x[0, 0].requires_grad_()), ValueError, r"boxes2\.detach"),
        (lambda x: cupyops.max_pool2d(x, 2), TypeError, "torch.Tensor; .*cupyops.torch"),
    ],
)
def test_bad_arguments(misuse, error, message):
    with pytest.raises(error, match=message):
        misuse(torch.ones(1, 1, 4, 4))


def test_an_old_pytorch_is_refused(monkeypatch):
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion("2.5.1+cu124"))
    with pytest.raises(ImportError, match=r"needs PyTorch 2\.6 or later, got 2\.5\.1"):
        importlib.reload(ops)


def test_missing_pytorch_names_the_extra():
    code = "import sys; sys.modules['torch'] = None; import cupyops.torch"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "ImportError: cupyops.torch needs PyTorch: install cupyops[torch]" in result.stderr
