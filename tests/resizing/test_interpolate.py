"""The rules of interpolation, in every mode and rank."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cupyops
from tests.operators.calls import Call
from tests.operators.checks import assert_close, assert_matches_reference, assert_same, gradients
from tests.operators.formats import ChannelsLast
from tests.operators.seeded import normal
from tests.resizing import reference
from tests.resizing.builders import FILTERS, interpolate

every_filter = pytest.mark.parametrize("filter", FILTERS)


def line(values, rank=1, **options):
    """Interpolate values that lie along the last axis, and leave the other axes alone."""
    for key in options.keys() & {"size", "scale_factor"}:
        options[key] = (*[1] * (rank - 1), options[key])
    return Call.of("interpolate", input=np.reshape(values, (*[1] * (rank + 1), -1)), **options)


def transposed(call, gy):
    shape = call.inputs["input"].shape[2:]
    axes = reference.transposed(reference.taps_of(shape, **call.options), shape)
    with np.errstate(invalid="ignore"):
        return reference.weighed(gy, axes)


@every_filter
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((13,), {"size": 1}),
        ((2,), {"scale_factor": 9.3}),
        ((1, 9), {"size": (3, 4)}),
        ((7, 10), {"scale_factor": (1.1, 0.37)}),
        ((7, 10), {"scale_factor": (1.1, 0.37), "recompute_scale_factor": True}),
        ((5, 4, 3), {"size": (2, 4, 8)}),
    ],
    ids=str,
)
def test_values_and_the_transpose(device, filter, shape, options):
    call = interpolate((1, 2, *shape), filter=filter, **options)
    (y,) = assert_matches_reference(call, device)
    gy = normal(*y.shape, seed=3)
    assert_close(gradients(call, device, gy)[1]["input"], transposed(call, gy))


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_nearest_follows_the_scale_even_where_the_sizes_suggest_another(device, rank):
    y, grads = gradients(line([0, 1, 2, 3], rank, scale_factor=1.2), device)
    assert y.ravel().tolist() == [0, 0, 1, 2]
    assert grads["input"].ravel().tolist() == [2, 1, 1, 0]
    (y,) = line([0, 1, 2, 3], rank, scale_factor=2.05).run(device)
    assert y.ravel().tolist() == [0, 0, 0, 1, 1, 2, 2, 3]


def test_antialiasing_a_column(device):
    column = np.arange(4).reshape(1, 1, 4, 1)
    call = Call.of("interpolate", input=column, size=(2, 1), mode="bilinear", antialias=True)
    assert_allclose(call.run(device)[0].ravel(), [5 / 7, 16 / 7])


def test_antialiasing_with_aligned_corners(device):
    call = line([0, 1, 2], size=5, mode="linear", antialias=True, align_corners=True)
    assert call.run(device)[0].ravel().tolist() == [0, 0.5, 1, 1.5, 2]


@pytest.mark.parametrize(
    ("mode", "general", "rank"),
    [("bilinear", "linear", 2), ("trilinear", "linear", 3), ("bicubic", "cubic", 2)],
)
def test_the_names_for_one_rank(device, mode, general, rank):
    call = interpolate((1, 2, *[3] * rank), 4, general)
    assert_same(call.having(mode=mode), call, device)


@pytest.mark.parametrize("size", [4, (4,), [4, 4], np.uint8(4), np.array([4, 4])], ids=repr)
def test_the_forms_of_a_size(device, size):
    call = interpolate((1, 2, 2, 2), (4, 4))
    assert_same(call.having(size=size), call, device)
    assert_same(call.having(size=None, scale_factor=np.array(size) / 2), call, device)


@every_filter
def test_the_identity_keeps_every_bit(device, filter):
    x = np.float32([-0.0, np.nan, np.inf, 1e-42, -3e38, 1]).reshape(1, 1, 2, 3)
    for options in {"size": (2, 3)}, {"scale_factor": 1}:
        operand = device.put(x)
        y = cupyops.interpolate(operand, **options, **FILTERS[filter])
        assert device.get(y).tobytes() == x.tobytes()
        assert not device.xp.may_share_memory(y, operand)


@every_filter
@pytest.mark.parametrize("channels", [1, 16])
@pytest.mark.parametrize(
    "options",
    [{"size": (4, 45)}, {"size": (12, 29)}, {"size": (4, 5)}, {"scale_factor": (1, 0.2)}],
    ids=str,
)
def test_nan_reaches_only_the_results_that_give_it_weight(device, filter, channels, options):
    """At these scales some positions are whole, so that taps within the support weigh zero."""
    call = interpolate((1, channels, 4, 15), filter=filter, **options).astype(np.float32)
    call.inputs["input"][..., 1, 7] = np.nan
    call = ChannelsLast.like(call)
    (y,) = assert_matches_reference(call, device)
    gy = normal(*y.shape)
    gy[..., 2, 1] = np.nan
    assert_close(gradients(call, device, gy)[1]["input"], transposed(call, gy))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int32", "uint64", "complex128"])
@pytest.mark.parametrize("filter", ["nearest", "nearest-exact"])
def test_the_nearest_modes_move_the_bits_of_any_dtype(device, filter, dtype):
    noise = np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 256, 4096, np.uint8)
    call = interpolate((1, 3, 4, 21), (7, 34), filter)
    call = call.having(input=noise.view(dtype)[: 3 * 4 * 21].reshape(1, 3, 4, 21))
    for each in call, ChannelsLast.like(call):
        assert each.run(device)[0].tobytes() == call.expected()[0].tobytes()


@pytest.mark.parametrize("filter", ["nearest", "linear", "cubic antialias", "area"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (3,)], ids=str)
def test_long_sums_keep_their_accuracy(device, filter, shape):
    side = 2000 if device.name == "cpu" else 200
    large = (side, side) if len(shape) > 1 else (20 * side,)
    call = interpolate((1, 1, *shape), large, filter).astype(np.float32)
    gx = gradients(call, device, 0.1)[1]["input"]
    assert_close(gx.sum(keepdims=True).ravel(), [0.1 * np.prod(large)])
    flat = call.having(input=np.full((1, 1, *large), 0.1, np.float32), size=shape)
    assert_close(flat.run(device)[0], np.full((1, 1, *shape), 0.1))


@pytest.mark.cpu
@pytest.mark.parametrize("filter", ["nearest", "nearest-exact"])
def test_nearest_is_exact_beyond_the_range_of_float32(filter):
    x = np.arange(2**23 + 2).astype(np.uint8)[None, None]
    y = cupyops.interpolate(x, scale_factor=3, **FILTERS[filter])
    assert (y.reshape(-1, 3) == x.reshape(-1, 1)).all()


def test_no_channels_give_an_empty_result(device):
    y, grads = gradients(interpolate((2, 0, 3, 4), 5), device)
    assert y.shape == (2, 0, 5, 5)
    assert_array_equal(grads["input"], np.zeros((2, 0, 3, 4)), strict=True)
