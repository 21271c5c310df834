"""The bad arguments that only grid_sample and deformable attention can be given."""

import numpy as np
import pytest

from tests.operators.catalogue import select
from tests.operators.refusals import assert_change_is_refused, assert_refused, resized
from tests.sampling import builders

GRIDS, ATTENTIONS = select("grid_sample"), select("ms_deform_attn")
every_grid = pytest.mark.parametrize("call", GRIDS, ids=str)
every_attention = pytest.mark.parametrize("call", ATTENTIONS, ids=str)


@pytest.mark.parametrize(
    ("key", "value", "error"),
    [
        ("mode", "area", ValueError),
        ("mode", "BILINEAR", ValueError),
        ("mode", None, TypeError),
        ("mode", ["nearest"], TypeError),
        ("padding_mode", "reflect", ValueError),
        ("padding_mode", 0, TypeError),
        ("align_corners", 1, TypeError),
        ("align_corners", "False", TypeError),
        ("normalized", None, TypeError),
        ("normalized", 1.0, TypeError),
    ],
)
def test_bad_options(device, key, value, error):
    GRIDS[0].having(align_corners=True, normalized=True).run(device)  # True must not vouch for 1
    assert_change_is_refused(error, GRIDS[0], device, repr(value), **{key: value})


@every_grid
def test_a_grid_of_the_wrong_shape(device, call):
    grid = call.inputs["grid"]
    for bad in grid[:1], resized(grid, 0, 3), grid[..., 1:], resized(grid, -1, 4), grid[:, 0]:
        assert_change_is_refused(ValueError, call, device, bad.shape, grid=bad)


@pytest.mark.parametrize("shape", [(4, 5), (2, 3, 4), (2, 1, 2, 2, 2, 2)], ids=str)
def test_an_input_of_another_rank(device, shape):
    call = GRIDS[0].having(grid=np.zeros((shape[0], *shape[2:], len(shape) - 2)))
    assert_change_is_refused(ValueError, call, device, shape, input=np.zeros(shape))


@every_grid
def test_an_image_with_no_pixels(device, call):
    for axis in range(2, call.inputs["input"].ndim):
        empty = resized(call.inputs["input"], axis, 0)
        assert_change_is_refused(ValueError, call, device, empty.shape[2:], input=empty)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("labels", ["uint8", "int64", "bool"])
def test_only_nearest_takes_label_maps(device, labels, mode):
    call = GRIDS[0].having(mode=mode)
    bad = call.inputs["input"].clip(0).astype(labels)
    assert_change_is_refused(TypeError, call, device, labels, mode, "nearest", input=bad)


@pytest.mark.parametrize(
    ("data", "other"),
    [
        ("float16", "float64"),
        ("float32", "float16"),
        ("float32", "float64"),
        ("float64", "float32"),
        ("float32", "int32"),
    ],
)
@pytest.mark.parametrize("call", [GRIDS[0], ATTENTIONS[0]], ids=str)
def test_only_float16_takes_positions_and_weights_of_another_dtype(device, call, data, other):
    call = call.astype(data)
    for key in call.inputs.keys() - {call.first}:
        change = {key: call.inputs[key].astype(other)}
        assert_change_is_refused(TypeError, call, device, data, other, **change)


@pytest.mark.parametrize("call", [GRIDS[0], ATTENTIONS[0]], ids=str)
def test_the_refusal_of_float64_beside_float16_offers_float32(device, call):
    call = call.astype("float16")
    for key in call.inputs.keys() - {call.first}:
        change = {key: call.inputs[key].astype("float64")}
        assert_change_is_refused(TypeError, call, device, "float16, or float32", **change)


@pytest.mark.parametrize(
    ("size", "dtype"),
    [
        ((1, 2**24 + 1), "float32"),
        ((2**24 + 1, 1, 1), "float16"),
        ((1, 2**29 + 1), "float64"),
        ((2**16, 2**15), "float32"),
        ((2**11, 2**11, 2**11), "float64"),
    ],
    ids=str,
)
def test_an_image_whose_pixels_positions_cannot_name(device, size, dtype):
    call = builders.grid_sample((1, 1, *[1] * len(size)), [1] * len(size)).astype(dtype)
    arrays = call.put(device)
    arrays["input"] = device.xp.broadcast_to(arrays["input"], (1, 1, *size))
    assert_refused(ValueError, call, arrays, "input", size)


@every_attention
def test_attention_to_arrays_of_the_wrong_shape(device, call):
    value, locations, weights = call.inputs.values()
    for bad in value[:, 1:], resized(value, 1, value.shape[1] + 1), value[0], value[..., 0]:
        assert_change_is_refused(ValueError, call, device, bad.shape, value=bad)
    for axis in (0, 2, 3, 5):
        bad = resized(locations, axis, locations.shape[axis] + 1)
        assert_change_is_refused(ValueError, call, device, bad.shape, sampling_locations=bad)
    for axis in range(weights.ndim):
        bad = resized(weights, axis, 1)
        assert_change_is_refused(ValueError, call, device, bad.shape, attention_weights=bad)


@pytest.mark.parametrize(
    ("shapes", "error"),
    [
        ([], ValueError),
        ([4, 5], ValueError),
        ([(20,), (6,)], ValueError),
        ([(4, 5), (1, 2, 3)], ValueError),
        ([(1, 1, 4, 5), (1, 1, 2, 3)], ValueError),
        ([(4, 5), (2, 2)], ValueError),
        ([(2, 13)], ValueError),
        ([(1, 4, 5), (1, 2, 3)], ValueError),
        ([(2, 13), (0, 3)], ValueError),
        ([(-4, -5), (2, 3)], ValueError),
        ([(4, 5), (2**63, 2)], ValueError),
        (np.zeros((0, 2), int), ValueError),
        ([(4.0, 5.0), (2, 3)], TypeError),
        (np.array([(4.0, 5.0), (2, 3)]), TypeError),
        ([(20, True), (2, 3)], TypeError),
        (None, TypeError),
        ("45", TypeError),
    ],
    ids=repr,
)
def test_bad_spatial_shapes(device, shapes, error):
    call = ATTENTIONS[0]
    assert call.options["spatial_shapes"] == [(4, 5), (2, 3)]
    call.run(device)  # a remembered call must not vouch for equal floats
    assert_change_is_refused(error, call, device, spatial_shapes=shapes)


def test_spatial_shapes_of_floats(device):
    shapes = np.array([(4.0, 5.0), (2, 3)])
    assert_change_is_refused(TypeError, ATTENTIONS[0], device, "hold ints", spatial_shapes=shapes)


@pytest.mark.parametrize(
    "shapes", [[(2**16, 2**16), (2, 13)], [(2**15, 2**15), (2**15, 2**15)], [(1, 2**30), (1, 1)]]
)
def test_levels_of_too_many_pixels(device, shapes):
    call = ATTENTIONS[0].having(spatial_shapes=shapes)
    assert_refused(ValueError, call, call.put(device), "at most", shapes[0])


@pytest.mark.cuda
def test_spatial_shapes_stay_on_the_host(gpu):
    shapes = gpu.put(np.array([(4, 5), (2, 3)]))
    assert_change_is_refused(TypeError, ATTENTIONS[0], gpu, "host", spatial_shapes=shapes)
