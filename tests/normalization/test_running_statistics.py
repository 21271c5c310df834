"""Running statistics: their update in place, and their use in inference."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.normalization.builders import batch_norm, instance_norm
from tests.normalization.reference import running_statistics
from tests.operators.checks import assert_close
from tests.operators.layouts import layouts, read_only
from tests.operators.real_data import with_data
from tests.operators.refusals import assert_refused

NAMES = ("running_mean", "running_var")
CALLS = [
    batch_norm((3, 5, 2, 4), running=True, momentum=0.3),
    batch_norm((2, 20), running=True, momentum=1.0).labelled("vectors"),
    instance_norm((3, 5, 7), running=True, momentum=0.3),
]
every_call = pytest.mark.parametrize("call", CALLS, ids=str)


def updated(call):
    x, old = call.inputs["input"].astype(np.float64), [call.constants[name] for name in NAMES]
    return running_statistics(x, call.name == "batch_norm", *old, call.options["momentum"])


@pytest.mark.parametrize("kept_in", ["float16", "float32", "float64"])
@every_call
def test_an_update_in_any_dtype(device, call, dtype, kept_in):
    call = call.astype(dtype).having(**{k: call.constants[k].astype(kept_in) for k in NAMES})
    arrays = call.put(device)
    (y,) = call(arrays)
    assert_close(device.get(y), call.expected()[0], floor=1)
    coarsest = min(kept_in, max(dtype, "float32"))
    for name, expected in zip(NAMES, updated(call), strict=True):
        assert_close(device.get(arrays[name]).astype(coarsest), expected, what=name)


@every_call
def test_an_update_of_any_view(device, call):
    for lay in set(layouts(device)) - {read_only}:
        views = {name: lay(device, call.constants[name]) for name in NAMES}
        call(call.put(device) | views)
        for name, expected in zip(NAMES, updated(call), strict=True):
            assert_close(device.get(views[name]), expected, what=name)


@every_call
def test_the_variance_of_offset_data(device, call):
    call = with_data(call.astype("float32"), "offset")
    arrays = call.put(device)
    call(arrays)
    assert_close(device.get(arrays["running_var"]).astype("float32"), updated(call)[1])


@every_call
def test_constant_variables_are_updated_once_however_often_backward_runs(device, call):
    arrays = call.put(device)
    x = cupyops.Variable(arrays["input"])
    constants = {name: cupyops.Variable(arrays[name], requires_grad=False) for name in NAMES}
    (y,) = call(arrays | constants | {"input": x})
    (gx,) = cupyops.grad([y**3], [x], enable_double_backprop=True)
    (gx**2).sum().backward()
    for name, expected in zip(NAMES, updated(call), strict=True):
        assert_close(device.get(arrays[name]), expected, what=name)


@every_call
def test_an_empty_batch_updates_nothing(device, call):
    arrays = call.having(input=call.inputs["input"][:0]).put(device)
    assert call(arrays)[0].shape == arrays["input"].shape
    for name in NAMES:
        assert_array_equal(device.get(arrays[name]), call.constants[name])


@pytest.mark.parametrize("name", NAMES)
@every_call
def test_what_cannot_be_updated_is_refused_before_anything_changes(device, call, name):
    arrays = call.put(device)
    (other,) = set(NAMES) - {name}
    bad = [device.xp.broadcast_to(arrays[name][:1], arrays[name].shape), arrays[other]]
    bad += [read_only(device, call.constants[name])] if device.name == "cpu" else []
    for statistic in bad:
        assert_refused(ValueError, call, arrays | {name: statistic}, name, "in place")
    assert_refused(ValueError, call, arrays | {name: cupyops.Variable(arrays[name])}, name)
    assert_array_equal(device.get(arrays[other]), call.constants[other])


@pytest.mark.parametrize(
    "other",
    [np.s_[:5], np.s_[1:6], np.s_[4:9], np.s_[4::-1], np.s_[3:13:2]],
    ids=["same", "shifted", "one element", "reversed", "strided"],
)
@pytest.mark.parametrize("call", [CALLS[0], CALLS[2]], ids=str)
def test_views_that_overlap_are_refused_before_anything_changes(device, call, other):
    values = np.arange(1.0, 14.0)
    buffer = device.put(values.copy())
    for names in NAMES, NAMES[::-1]:
        views = dict(zip(names, (buffer[:5], buffer[other]), strict=True))
        assert_refused(ValueError, call, call.put(device) | views, *NAMES, "shares memory")
        assert_array_equal(device.get(buffer), values)


@pytest.mark.parametrize("axis", [0, 1], ids=["rows", "columns"])
@every_call
def test_disjoint_views_of_one_buffer_are_updated(device, call, axis):
    table = device.put(np.stack([call.constants[name] for name in NAMES], axis))
    views = dict(zip(NAMES, (table[:, 0], table[:, 1]) if axis else table, strict=True))
    call(call.put(device) | views)
    assert_close(device.get(table), np.stack(updated(call), axis))


def test_a_later_update_leaves_a_frozen_calls_gradient_alone(device):
    call = batch_norm((2, 3, 4), training=False)
    arrays = call.put(device)
    x = cupyops.Variable(arrays["input"])
    (y,) = call(arrays | {"input": x})
    (before,) = cupyops.grad([y], [x])
    call.having(training=True)(arrays)
    assert_array_equal(device.get(cupyops.grad([y], [x])[0]), device.get(before))
