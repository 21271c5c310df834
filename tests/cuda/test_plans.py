"""A plan is made once, and replays what planning afresh would launch."""

import gc
import weakref
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.cuda.rehearsal import Rehearsal
from tests.cuda.spying import cuda_module, launches
from tests.cuda.standin.devices import Device
from tests.operators.catalogue import CATALOGUE, DIFFERENTIABLE
from tests.operators.seeded import normal

plans, boundary, outlines = map(
    cuda_module, ("runtime.plans", "runtime.boundary", "runtime.outlines")
)

LAYERS = ("pooling", "convolution", "deformable", "boxes")


def as_bytes(argument, gpu):
    if isinstance(argument, gpu.xp.ndarray):
        return argument.shape, argument.strides, argument.dtype, argument.data.ptr % 256
    return None if argument is None else (argument.dtype, argument.tobytes())


@pytest.mark.parametrize("call", CATALOGUE, ids=str)
def test_cached_and_fresh_launches_are_identical_to_the_byte(call, gpu):
    def outcome(rehearsal):
        found.clear()
        results = {key: y.tobytes() for key, y in rehearsal.fetch(rehearsal.run()).items()}
        return results, [(*each[:4], [as_bytes(x, gpu) for x in each.arguments]) for each in found]

    call = call.astype(np.float32)
    halved = call.having(**{key: array / 2 for key, array in call.inputs.items()})
    with launches() as found, cupyops.using_config("deterministic", True):
        rehearsal = Rehearsal(call, gpu, order=1)
        plans.forget()
        Rehearsal(halved, gpu, order=1)  # The plans are made on other arrays, with other values.
        planned = plans._plan.cache_info().misses
        cached = outcome(rehearsal)
        assert plans._plan.cache_info().misses == planned
        with mock.patch.object(plans, "_plan", plans._plan.__wrapped__):
            assert outcome(rehearsal) == cached


def test_a_plan_follows_layout_alignment_dtype_and_settings(gpu):
    values, boxes = normal(1, 4, 4, 32).astype(np.float32), gpu.put(np.float32([[0, 0, 0, 3, 3]]))
    aligned = gpu.put(values).transpose(0, 3, 1, 2)
    shifted = gpu.put(np.insert(values, 0, 0))[1:].reshape(values.shape).transpose(0, 3, 1, 2)
    fixed_point = []
    for x in (aligned, shifted, aligned.copy(), aligned.astype(np.float64), aligned):
        y = cupyops.roi_pool(x, boxes, 1)
        assert_array_equal(gpu.get(y).ravel(), values.max(axis=(0, 1, 2)))
    with launches() as found:
        for deterministic in (False, True):
            found.clear()
            x = cupyops.Variable(aligned)
            with cupyops.using_config("deterministic", deterministic):
                cupyops.roi_align(x, boxes, 1).sum().backward()
            fixed_point.append("read_cells" in [each.entry for each in found])
    assert fixed_point == [False, True]


def test_a_plan_holds_no_array(gpu):
    x = gpu.put(normal(1, 2, 4, 4))
    references = [weakref.ref(x), weakref.ref(cupyops.avg_pool2d(x, 2))]
    del x
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_a_temporary_is_dropped_before_the_next_is_made(gpu):
    seen = []

    def note(array):
        assert all(reference() is None for reference in seen)
        seen.append(weakref.ref(array.base))

    @plans.planned
    def work(x):
        for _ in range(3):
            plans.queue(note, boundary.empty(x, (4,))[1:])

    work(gpu.xp.empty(1))
    assert len(seen) == 3


@pytest.mark.parametrize(
    "call", [call for call in DIFFERENTIABLE if call.family in LAYERS], ids=str
)
def test_a_warm_call_enters_its_device_at_most_once(call, simulated_gpu):
    arrays = call.put(simulated_gpu)
    entering = mock.patch.object(Device, "__enter__", autospec=True, side_effect=Device.__enter__)
    with cupyops.using_config("check_values", False):
        call(arrays)
        with entering as spy:
            call(arrays)
    assert spy.call_count <= 1


VIEWS = [
    lambda a: a[1],
    lambda a: a[1, 2, 3, ...],
    lambda a: a[-1:, ::2, 1:3],
    lambda a: a[::-1, ..., ::-2],
    lambda a: a[None, 1, None, :, 2],
    lambda a: a[..., 5:][:, :1].T,
    lambda a: a.transpose(2, 0, 1)[1:],
    lambda a: a.swapaxes(0, -1),
    lambda a: a[1].reshape(-1, 2).view(np.uint32),
]


@pytest.mark.parametrize("view", VIEWS)
def test_an_outline_is_viewed_as_an_array_is(view):
    array = np.zeros((2, 3, 4), np.float32)
    expected, actual = view(array), view(outlines.Outline(None, array.shape, array.dtype))
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert actual.flags.c_contiguous == expected.flags.c_contiguous
    if expected.size:
        assert actual.strides == expected.strides
        assert actual.address == expected.ctypes.data - array.ctypes.data


def test_an_outline_refuses_a_reshape_that_might_copy():
    with pytest.raises(ValueError, match="cannot view"):
        outlines.Outline(None, (2, 3), np.float32).T.reshape(6)
