"""The bad arguments that only interpolation and padding can be given."""

import numpy as np
import pytest

from tests.operators.refusals import assert_change_is_refused, assert_refused
from tests.resizing.builders import FILTERS, PAD_MODES, interpolate, pad

SIZED = interpolate((1, 2, 3, 4), 2)
SCALED = interpolate((1, 2, 3, 4), scale_factor=2)
NEAREST = interpolate((1, 2, 3, 4), 2, "nearest")
LANCZOS = interpolate((1, 2, 3, 4), 2, "lanczos")
PADDED = pad((2, 3), (1, 1))


@pytest.mark.parametrize(
    ("error", "call", "key", "values"),
    [
        (ValueError, SIZED, "size", [None, 0, -1, 2**31, (2, 2, 2), ()]),
        (TypeError, SIZED, "size", [2.0, True, "2", (2, None)]),
        (ValueError, SIZED, "scale_factor", [2]),
        (
            ValueError,
            SCALED,
            "scale_factor",
            [0, -1, 0.3, 1e30, np.inf, np.nan, (2, 2, 2), 10**400],
        ),
        (TypeError, SCALED, "scale_factor", [True, "2", 2j]),
        (ValueError, SIZED, "mode", ["box", "trilinear"]),
        (TypeError, SIZED, "mode", [None, 1]),
        (TypeError, SIZED, "align_corners", [1, "yes"]),
        (TypeError, SIZED, "antialias", [1, None]),
        (TypeError, SCALED, "recompute_scale_factor", [1]),
        (ValueError, NEAREST, "align_corners", [False, True]),
        (ValueError, NEAREST, "antialias", [True]),
        (ValueError, LANCZOS, "align_corners", [True]),
        (ValueError, LANCZOS, "antialias", [False]),
        (ValueError, PADDED, "pad", [(1,), (1,) * 6, (-2, -2), (2**31, 0), (0, -(2**63))]),
        (TypeError, PADDED, "pad", [1, None, (1.0, 1.0), (True, True), ((1, 1),), "11"]),
        (ValueError, PADDED, "mode", ["zeros", "edge"]),
        (TypeError, PADDED, "value", ["1", [1], np.timedelta64(1)]),
        (ValueError, PADDED.having(mode="reflect"), "value", [1, np.nan]),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_a_bad_option(device, error, call, key, values):
    call.run(device)  # a remembered call must not vouch for an equal value of another type
    for value in values:
        assert_change_is_refused(error, call, device, repr(value), **{key: value})


def test_recomputing_a_scale_that_was_not_given(device):
    assert_change_is_refused(ValueError, SIZED, device, recompute_scale_factor=True)


@pytest.mark.parametrize("shape", [(4,), (3, 4), (1, 1, 0), (1, 1, 3, 0), (1,) * 6], ids=str)
def test_an_input_that_cannot_be_interpolated(device, shape):
    assert_change_is_refused(ValueError, SIZED, device, shape, input=np.zeros(shape))


@pytest.mark.parametrize("dtype", ["uint8", "complex64"])
@pytest.mark.parametrize("filter", [name for name in FILTERS if "nearest" not in name])
def test_only_floats_are_weighed(device, filter, dtype):
    for size in 2, 3:  # The identity is no exception.
        call = interpolate((1, 1, 3), size, filter)
        assert_change_is_refused(TypeError, call, device, dtype, input=np.zeros((1, 1, 3), dtype))


@pytest.mark.cpu
@pytest.mark.parametrize("dtype", ["object", "U3", "timedelta64[s]", "i4,i4"])
@pytest.mark.parametrize("call", [NEAREST, PADDED], ids=str)
def test_what_is_not_numbers(call, dtype):
    bad = np.zeros(call.inputs["input"].shape, dtype)
    assert_refused(TypeError, call, {"input": bad}, "input", bad.dtype)


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("bool", [2, 0.5, np.nan]),
        ("uint8", [-1, 256, 256.0, 1.5, np.nan, np.inf, np.int64(300)]),
        ("int64", [2**63, 2.0**63, 1j]),
        ("float16", [70_000]),
        ("float32", [1e39, 1j]),
        ("float64", [10**400]),
        ("complex64", [1e39j, complex(np.inf, 1e39)]),
    ],
)
def test_a_constant_that_the_dtype_cannot_hold(device, dtype, values):
    call = PADDED.having(input=np.zeros((2, 3), dtype))
    for value in values:
        assert_change_is_refused(ValueError, call, device, dtype, repr(value), value=value)


@pytest.mark.skipif(np.finfo(np.longdouble).maxexp <= 1024, reason="long double is float64")
def test_a_finite_constant_beyond_float64(device):
    call = PADDED.having(input=np.zeros((2, 3)))
    assert_change_is_refused(ValueError, call, device, "float64", value=np.longdouble("1e400"))


@pytest.mark.parametrize("mode", PAD_MODES[1:])
def test_nothing_to_repeat(device, mode):
    assert_change_is_refused(ValueError, pad((2, 0), (0, 0), mode), device, mode, pad=(1, 0))


def test_wrapping_what_is_cropped_away(device):
    assert_change_is_refused(ValueError, PADDED.having(mode="circular"), device, pad=(-3, 1))


def test_a_result_beyond_any_memory(device):
    for call in SIZED.having(size=2**30), PADDED.having(pad=(2**30,) * 4):
        assert_refused(ValueError, call, call.put(device), "elements")
