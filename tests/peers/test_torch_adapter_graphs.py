"""cupyops.torch on CUDA uses PyTorch's memory, and is captured in PyTorch's graphs."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import cupyops
import cupyops.torch as ops
from tests.boxes.cases import NMS
from tests.operators.checks import assert_close
from tests.operators.seeded import normal
from tests.peers.adapted import DEFORM, PLANAR, get

pytestmark = pytest.mark.cuda
CAPTURABLE = [call for call in PLANAR if call.stem not in NMS]


@pytest.fixture
def device(gpu):
    return gpu


@pytest.fixture
def allow_tf32():
    torch.backends.cuda.matmul.allow_tf32 = True
    yield
    torch.backends.cuda.matmul.allow_tf32 = False


def training_step(call, tensors):
    """Give a function for a call's results, and the gradients of the first one's squares."""

    def step():
        named = {key: x.detach().requires_grad_(key in call.inputs) for key, x in tensors.items()}
        ys = getattr(ops, call.name)(**named, **call.options)
        ys = ys if isinstance(ys, tuple) else (ys,)
        inputs = [named[key] for key in call.inputs]
        gxs = torch.autograd.grad(ys[0], inputs, ys[0].detach()) if inputs else ()
        return [x.detach() for x in (*ys, *gxs)]

    return step


def captured(step):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = step()
    return graph, results


def assert_replays_on_new_values(call, put):
    tensors = {key: put(array) for key, array in call.arrays.items()}
    step = training_step(call, tensors)
    expected = [get(x) for x in step()]
    for tensor in tensors.values():
        tensor.zero_()
    graph, results = captured(step)
    graph.replay()
    for key, tensor in tensors.items():
        tensor.copy_(put(call.arrays[key]))
    graph.replay()
    for actual, reference in zip(map(get, results), expected, strict=True):
        if reference.dtype.kind == "f":
            assert_close(actual, reference)
        else:
            np.testing.assert_array_equal(actual, reference, strict=True)


@pytest.mark.parametrize("call", CAPTURABLE, ids=str)
def test_forward_and_backward_replay_on_new_values_and_leave_cupys_pool_alone(put, gpu, call):
    pool = gpu.xp.get_default_memory_pool()
    pool.free_all_blocks()
    before = pool.total_bytes()
    assert_replays_on_new_values(call.astype(np.float32), put)
    assert pool.total_bytes() <= before


def test_captured_products_keep_their_precision_where_tf32_is_allowed(put, allow_tf32, dtype):
    assert_replays_on_new_values(DEFORM.astype(dtype), put)


@pytest.mark.parametrize("tf32", [False, True])
def test_a_captured_product_may_come_in_parts(put, monkeypatch, request, tf32):
    if tf32:
        request.getfixturevalue("allow_tf32")
    monkeypatch.setattr("cupyops.cuda.runtime.cublas.LONGEST_SUM", 5)
    assert_replays_on_new_values(DEFORM.astype(np.float32), put)


def test_a_captured_product_may_share_its_weight_among_images(put):
    shapes = {"input": (2, 2, 8, 8), "offset": (2, 2, 8, 8), "weight": (3, 2, 1, 1)}
    inputs = {key: normal(*shape) for key, shape in shapes.items()}
    assert_replays_on_new_values(replace(DEFORM, inputs=inputs, options={}).astype(np.float32), put)


def test_a_graph_gives_zeros_for_the_bad_boxes_that_an_eager_call_refuses(put):
    x, good = put(np.ones((1, 2, 4, 4), np.float32)), [0, 0, 0, 3, 3]
    boxes = put(np.float32([good] * 3))
    ops.roi_align(x, boxes, 2)
    boxes.copy_(put(np.float32([good, [1, 0, 0, 3, 3], [0, np.nan, 0, 3, 3]])))
    graph, y = captured(lambda: ops.roi_align(x, boxes, 2))
    graph.replay()
    assert_close(get(y), np.float32([1, 0, 0]).repeat(8).reshape(3, 2, 2, 2))
    with pytest.raises(ValueError, match="roi_align"):
        ops.roi_align(x, boxes, 2)


def test_nms_cannot_be_captured(put):
    boxes, scores = put(np.float32([[0, 0, 1, 1]])), put(np.float32([1]))
    with pytest.raises(RuntimeError, match=r"cupyops\.torch\.nms cannot be captured"):
        captured(lambda: ops.nms(boxes * 2, scores, 0.5))


def test_results_own_storages_that_can_be_resized(put):
    pooled = ops.avg_pool1d(put(np.float32([[1, 3, 5, 7]])), 2)
    kept = ops.nms(put(np.float32([[0, 0, 1, 1], [2, 2, 3, 3]])), put(np.float32([1, 2])), 0.5)
    assert [x.resize_(1000)[:2].tolist() for x in (pooled, kept)] == [[2, 6], [1, 0]]


VIEWS = {
    "offset": lambda x: x[1:],
    "strided": lambda x: x[:, 1::2, :, 1:].transpose(2, 3),
    "expanded": lambda x: x[1:, :1].expand(2, 3, -1, -1),
    "empty": lambda x: x[2:],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_view_is_read_where_it_lies(put, view):
    x = normal(2, 4, 6, 5).astype(np.float32)
    expected = cupyops.avg_pool2d(view(torch.tensor(x)).numpy(), 2)
    with torch.inference_mode():
        assert_close(get(ops.avg_pool2d(view(put(x)), 2)), expected)


def test_results_may_be_channels_last(put):
    x, weight = (normal(*shape).astype(np.float32) for shape in [(2, 4, 6, 5), (3, 4, 3, 3)])
    with cupyops.using_config("memory_format", "channels_last"):
        y = ops.conv2d(put(x), put(weight))
    assert y.is_contiguous(memory_format=torch.channels_last)
    assert_close(get(y), cupyops.conv2d(x, weight))


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprec")
def test_forward_mode_under_vmap(put):
    x, tangents = normal(2, 3, 4, 4).astype(np.float32), normal(5, 2, 3, 4, 4).astype(np.float32)

    def pushed(library, x, tangents):
        def jvp(tangent):
            return torch.func.jvp(lambda x: library.max_pool2d(x, 2), (x,), (tangent,))[1]

        return get(torch.vmap(jvp)(tangents))

    expected = pushed(torch.nn.functional, torch.tensor(x), torch.tensor(tangents))
    assert_close(pushed(ops, put(x), put(tangents)), expected)
