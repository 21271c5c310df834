"""Bad arguments raise errors that name the function, the argument and both values."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from tests.families import gathered
from tests.operators.catalogue import CATALOGUE, EACH_OPERATOR, SIZE_PARAMETERS, SPATIAL, sizes_of
from tests.operators.refusals import assert_change_is_refused, assert_refused

every_call = pytest.mark.parametrize("call", CATALOGUE, ids=str)
with_geometry = pytest.mark.parametrize("call", SPATIAL, ids=str)
ANY_LEADING_AXES = gathered("cases", "ANY_LEADING_AXES")
BROADCASTING = gathered("cases", "BROADCASTING")


def each_operator_with(condition):
    return pytest.mark.parametrize("call", list(filter(condition, EACH_OPERATOR)), ids=str)


def only_floats(call):
    """Name the arrays that must be floats, and so must share a dtype."""
    return [key for key in call.inputs if call.role(key).kinds == "f"]


def only_real(call):
    """Name the arrays whose dtypes are not left to NumPy."""
    return [key for key in call.arrays if "c" not in call.role(key).kinds]


def of_fixed_rank(call):
    """Name the arrays whose number of axes is not free, once the first is given."""
    return [] if call.stem in BROADCASTING else list(call.arrays)[call.stem in ANY_LEADING_AXES :]


def with_input(call, shape):
    """Reshape the input, and the arrays that have an element for each of its own."""
    alike = {key: a for key, a in call.arrays.items() if a.shape == call.inputs["input"].shape}
    return call.having(**{key: np.zeros(shape, array.dtype) for key, array in alike.items()})


@every_call
def test_what_is_not_an_array(device, call, monkeypatch):
    tensor = type("Tensor", (), {"__module__": "torch"})
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=tensor))
    arrays = call.put(device)
    for key, array in call.arrays.items():
        strangers = {"masked": np.ma.array(array), "torch.Tensor": tensor(), "list": array.tolist()}
        for mention, stranger in strangers.items():
            assert_refused(TypeError, call, arrays | {key: stranger}, key, mention)


@pytest.mark.cpu
@pytest.mark.parametrize("dtype", ["complex64", "object", "U3", "timedelta64[s]"])
@each_operator_with(only_real)
def test_dtypes_that_are_not_real(call, dtype):
    for key, array in call.arrays.items():
        bad = np.zeros(array.shape, dtype)
        assert_refused(TypeError, call, call.arrays | {key: bad}, key, bad.dtype)


@each_operator_with(only_floats)
def test_integer_images_where_floats_are_needed(device, call):
    call = call.having(**{key: np.ones(a.shape, np.uint8) for key, a in call.inputs.items()})
    assert_refused(TypeError, call, call.put(device), only_floats(call)[0], "float", "uint8")


@each_operator_with(lambda call: set(only_floats(call)) - {call.first})
def test_operands_must_share_a_dtype(device, call):
    for key in set(only_floats(call)) - {call.first}:
        change = {key: call.inputs[key].astype(np.float32)}
        assert_change_is_refused(TypeError, call, device, "float32", "float64", **change)


@with_geometry
def test_sizes_out_of_range(device, call):
    for key in sizes_of(call):
        for value in (-1, -(2**63), 2**63, 2**64 + 1, *[0] * (key in SIZE_PARAMETERS)):
            assert_change_is_refused(ValueError, call, device, value, **{key: value})


@with_geometry
def test_sizes_that_are_not_ints(device, call):
    call.run(device)  # a remembered call must not vouch for an equal float
    for key in sizes_of(call):
        as_floats = np.array(call.options.get(key, 1), float).tolist()
        for value in (as_floats, 1.0, np.float32(2), True, {1}):
            assert_change_is_refused(TypeError, call, device, repr(value), **{key: value})


@with_geometry
def test_too_many_sizes(device, call):
    for key in set(sizes_of(call)) - {"groups"}:
        value = (1,) * (call.rank + 1)
        assert_change_is_refused(ValueError, call, device, value, **{key: value})


@with_geometry
def test_an_input_of_too_few_axes(device, call):
    shape = (4,) * (call.rank - 1)
    call = with_input(call, shape)
    assert_refused(ValueError, call, call.put(device), "input", shape)


@each_operator_with(of_fixed_rank)
def test_an_array_with_an_extra_axis(device, call):
    for key in of_fixed_rank(call):
        bad = call.arrays[key][None, None]
        assert_change_is_refused(ValueError, call, device, bad.shape, **{key: bad})


@with_geometry
def test_an_empty_spatial_axis(device, call):
    empty = call.inputs["input"][..., :0]
    call = with_input(call, empty.shape)
    assert_change_is_refused(ValueError, call, device, empty.shape, input=empty)
