"""On a GPU, derivatives of the averages reuse the forward pass's table, and only where it holds."""

import gc
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cupyops
from cupyops import Variable, grad
from tests.cuda.spying import cuda_module, launches, replanned
from tests.operators.seeded import normal

AVERAGES = ("roi_align", "ps_roi_align", "ps_roi_pool")
IMAGE = normal(1, 4, 5, 6).astype(np.float32)
BOXES = np.float32([[0, 0, 1, 4, 4], [0, 2, 0, 5, 3]])
OTHER_BOXES = np.float32([[0, 3, 3, 5, 4], [0, 0, 0, 2, 2]])


@pytest.fixture
def found(gpu):
    with launches() as found:
        yield found


def tables(found):
    return [launch.arguments[-1] for launch in found if launch.entry == "bin_taps"]


def forward(device, boxes, name="roi_align"):
    x = Variable(device.put(IMAGE))
    return x, getattr(cupyops, name)(x, boxes, 2)


def derivatives(x, y):
    """Give two orders, between which the averages and their transpose both run."""
    (first,) = grad([y * y], [x], enable_double_backprop=True)
    return first, *grad([first * first], [x])


def assert_right(gpu, cpu, actual, boxes=BOXES, name="roi_align"):
    for each, expected in zip(actual, derivatives(*forward(cpu, boxes, name)), strict=True):
        assert_allclose(gpu.get(each), expected.array, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("name", AVERAGES)
def test_one_table_serves_every_order(gpu, cpu, found, name, listed, deterministic):
    boxes = [gpu.put(BOXES[:, 1:])] if listed else gpu.put(BOXES)
    with cupyops.using_config("deterministic", deterministic):
        assert_right(gpu, cpu, derivatives(*forward(gpu, boxes, name)), name=name)
    assert len(tables(found)) == 1


def test_boxes_changed_in_place_reach_only_later_calls(gpu, cpu, found):
    boxes = gpu.put(BOXES)
    earlier = forward(gpu, boxes)
    boxes[...] = gpu.put(OTHER_BOXES)
    later = forward(gpu, boxes)
    assert_right(gpu, cpu, derivatives(*earlier))
    assert_right(gpu, cpu, derivatives(*later), OTHER_BOXES)
    assert len(tables(found)) == 2


def test_another_stream_builds_its_own_and_keeps_none(gpu, cpu, found):
    x, y = forward(gpu, gpu.put(BOXES))
    with gpu.xp.cuda.Stream():
        assert_right(gpu, cpu, derivatives(x, y))
    averages = [launch for launch in found if launch.entry.startswith("roi_average")]
    assert len(tables(found)) == len(averages)
    found.clear()
    assert_right(gpu, cpu, derivatives(x, y))
    assert not tables(found)


def test_a_table_with_other_fields_is_not_used(gpu, cpu, found):
    x, y = forward(gpu, gpu.put(BOXES))
    with replanned(cuda_module("runtime.launch"), MAX_NARROW_INDEX=0):
        assert_right(gpu, cpu, derivatives(x, y))
    assert [table.dtype for table in tables(found)[:2]] == [np.int32, np.int64]


def test_a_graph_builds_the_table_at_each_launch(simulated_gpu, cpu):
    gpu = simulated_gpu
    x, boxes = Variable(gpu.put(IMAGE)), gpu.put(BOXES)
    with cupyops.using_config("check_values", False), gpu.xp.cuda.Stream() as stream:
        derivatives(x, cupyops.roi_align(x, boxes, 2))
        stream.begin_capture()
        captured = derivatives(x, cupyops.roi_align(x, boxes, 2))
        graph = stream.end_capture()
        boxes[...] = gpu.put(OTHER_BOXES)
        graph.launch()
        assert_right(gpu, cpu, captured, OTHER_BOXES)


def is_kept(found):
    references = [weakref.ref(table) for table in tables(found)]
    found.clear()
    gc.collect()
    return [reference() is not None for reference in references]


def test_a_table_goes_with_its_graph(gpu, found):
    _, y = forward(gpu, gpu.put(BOXES))
    table = weakref.ref(*tables(found))
    assert is_kept(found) == [True]
    y.unchain_backward()
    gc.collect()
    assert table() is None


def test_inference_keeps_no_table(gpu, found):
    x, boxes = gpu.put(IMAGE), gpu.put(BOXES)
    results = [cupyops.roi_align(each, boxes, 2) for each in (x, Variable(x, requires_grad=False))]
    with cupyops.using_config("enable_backprop", False):
        results.append(cupyops.roi_align(Variable(x), boxes, 2))
    assert is_kept(found) == [False] * len(results)


@pytest.mark.parametrize(("spare", "kept"), [(0, [True]), (-1, [False, False])])
def test_tables_past_the_limit_are_not_kept(gpu, cpu, found, spare, kept):
    boxes = gpu.put(BOXES)
    forward(gpu, boxes)
    size = tables(found)[0].nbytes
    found.clear()
    with replanned(cuda_module("boxes.bins"), MAX_TABLE_BYTES=size + spare):
        x, y = forward(gpu, boxes)
        assert is_kept(found) == kept
        assert_right(gpu, cpu, derivatives(x, y))


def test_a_pickle_holds_no_table(gpu):
    _, y = forward(gpu, gpu.put(BOXES))
    assert pickle.dumps(y) == pickle.dumps(Variable(y.array))
