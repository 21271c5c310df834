"""The conventions of pooling over boxes."""

import itertools

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_array_equal

import cupyops
from tests.boxes.cases import ROI
from tests.operators.calls import Call
from tests.operators.catalogue import select
from tests.operators.checks import assert_close, assert_matches_reference, gradients
from tests.operators.seeded import normal

RAMP = np.arange(16).reshape(4, 4)
every_roi_operator = pytest.mark.parametrize("call", select(*ROI), ids=str)


def one_box(name, image, corners, output_size=1, box_dtype=np.float32, **options):
    boxes = np.array([[0, *corners]], box_dtype)
    return Call.of(name, input=[[image]], boxes=boxes, output_size=output_size, **options)


def value(call, device):
    return call.run(device)[0][0, 0]


@every_roi_operator
def test_boxes_may_be_a_list_with_one_array_per_image(device, call):
    call = call.having(input=np.concatenate([call.inputs["input"]] * 2))
    corners = call.constants["boxes"][:, 1:]
    per_image = {f"boxes[{i}]": part for i, part in enumerate(np.split(corners, [3, 3, 4]))}
    images = np.repeat([0, 2, 3], [3, 1, len(corners) - 4])
    stacked = call.having(boxes=np.column_stack([images, corners]).astype(corners.dtype))
    listed = Call(call.name, call.inputs, call.options, per_image)
    assert_array_equal(listed.run(device)[0], stacked.run(device)[0])


@every_roi_operator
def test_no_boxes(device, call):
    call = call.having(boxes=call.constants["boxes"][:0])
    y, grads = gradients(call, device)
    assert y.shape == call.expected()[0].shape
    assert_array_equal(grads["input"], np.zeros_like(call.inputs["input"]), strict=True)


@pytest.mark.parametrize("box_dtype", ["int8", "int64", "float16", "float64"])
@every_roi_operator
def test_boxes_may_have_any_real_dtype(device, call, box_dtype):
    boxes = call.constants["boxes"].astype(box_dtype)
    assert_matches_reference(call.astype(np.float32).having(boxes=boxes), device)


@every_roi_operator
def test_a_scale_for_each_axis_is_in_array_order(device, call):
    scale = np.array([0.25, 2, 0.5][-call.rank :])
    boxes = call.constants["boxes"]
    scaled = (boxes * [1, *scale[::-1], *scale[::-1]]).astype(boxes.dtype)
    (y,) = call.having(spatial_scale=tuple(scale)).run(device)
    assert_array_equal(y, call.having(boxes=scaled, spatial_scale=1.0).run(device)[0])


def test_x_runs_along_the_last_axis_and_z_along_depth(device):
    volume = np.arange(60).reshape(3, 4, 5)
    assert value(one_box("roi_pool", volume, [4, 2, 1, 4, 2, 1]), device) == volume[1, 2, 4]
    call = one_box("roi_align", volume, [4, 2, 1, 5, 3, 2], aligned=True)
    assert value(call, device) == volume[1, 2, 4]


@pytest.mark.parametrize(("x", "pixel"), [(0.5, 1), (1.5, 2), (2.5, 3), (0.49999997, 0), (-0.4, 0)])
def test_halves_round_away_from_zero(device, x, pixel):
    assert value(one_box("roi_pool", RAMP + 1, [x, 0, x, 0]), device) == pixel + 1


def test_a_negative_half_rounds_out_of_the_image(device):
    assert value(one_box("roi_pool", RAMP + 1, [-0.5, 0, -0.5, 0]), device) == 0


def test_an_inverted_box_is_one_pixel(device):
    assert_array_equal(value(one_box("roi_pool", RAMP, [2, 1, 0, 0], 2), device), [[6, 6], [6, 6]])


@pytest.mark.parametrize(("box_dtype", "pixel"), [("float64", 0), ("float32", 1)])
def test_geometry_follows_the_boxes_dtype_and_not_the_inputs(device, dtype, box_dtype, pixel):
    x = 0.5 - 1e-12
    call = one_box("roi_pool", RAMP, [x, 0, x, 0], box_dtype=box_dtype).astype(dtype)
    assert value(call, device) == pixel


@pytest.mark.parametrize("box_dtype", ["float32", "float64"])
def test_bins_are_rounded_in_floating_point(device, box_dtype):
    """For some extents, ``7 · (extent / 7)`` rounds up, and the last bin takes one more pixel."""
    ends = np.arange(70)
    boxes = np.column_stack([np.zeros((70, 3)), ends, np.zeros(70)]).astype(box_dtype)
    call = Call.of("roi_pool", input=[[[np.arange(72)]]], boxes=boxes, output_size=(1, 7))
    (y,) = assert_matches_reference(call, device)
    assert np.any(y[:, 0, 0, -1] == ends + 1)


def test_roi_pool_treats_nan_ties_and_minus_infinity_as_max_pooling_does(device, dtype):
    windows = [*itertools.permutations([nan, 1, 5, 2]), [nan, 1, nan, 2], [1, 3, 3, 3], [-inf] * 4]
    x = np.reshape(windows, (1, -1, 2, 2))
    boxed = Call.of("roi_pool", input=x, boxes=[[0, 0, 0, 1, 1]], output_size=1).astype(dtype)
    y, grads = gradients(boxed, device)
    assert_array_equal(y.ravel(), [nan] * 25 + [3, -inf])
    assert_array_equal(boxed.run(device)[0], y)
    winners = [*np.isnan(windows[:24]).argmax(1), 2, 1, 0]
    assert_array_equal(grads["input"].reshape(-1, 4), np.eye(4)[winners])


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("name", ROI)
def test_500_copies_of_a_box_add_up_exactly(device, dtype, name, deterministic):
    once = one_box(name, RAMP, [0, 0, 2, 2]).astype(dtype)
    copies = once.having(boxes=np.repeat(once.constants["boxes"], 500, axis=0))
    with cupyops.using_config("deterministic", deterministic):
        total = gradients(copies, device)[1]["input"]
    assert total.sum() == 500
    assert_array_equal(total, 500 * gradients(once, device)[1]["input"])


@every_roi_operator
def test_a_padding_box_gives_zeros_and_no_gradient(device, call):
    boxes = call.constants["boxes"].copy()
    boxes[:, 0] = -1
    y, grads = gradients(call.having(boxes=boxes), device, upstream=nan)
    assert not y.any()
    assert not grads["input"].any()


@pytest.mark.parametrize(
    ("column", "bad"),
    [(0, 2), (0, 0.9), (0, 1e6), (0, -2), (0, 1e30), (0, nan), (1, nan), (2, -inf), (-1, inf)],
)
@every_roi_operator
def test_a_bad_box_raises_or_acts_as_padding(device, call, column, bad):
    broken, padded = call.constants["boxes"].copy(), call.constants["boxes"].copy()
    broken[3, column], padded[3, 0] = bad, -1
    with pytest.raises(ValueError, match=rf"{call.name}: .*boxes.*row 3"):
        call.having(boxes=broken).run(device)
    with cupyops.using_config("check_values", False):
        y, grads = gradients(call.having(boxes=broken), device)
    y_padded, grads_padded = gradients(call.having(boxes=padded), device)
    assert_array_equal(y, y_padded)
    assert_close(grads["input"], grads_padded["input"])


@pytest.mark.parametrize(
    ("x", "expected"), [(-1.25, 0), (-1, 1), (-0.5, 1), (0.25, 1.25), (3.5, 4), (4, 4), (4.25, 0)]
)
def test_roi_align_clamps_samples_within_a_pixel_of_the_border(device, x, expected):
    call = one_box("roi_align", RAMP + 1, [x, 0, x + 1, 1], sampling_ratio=1, aligned=True)
    assert value(call, device) == expected


@pytest.mark.parametrize("name", ROI)
def test_an_empty_bin_gives_zero(device, name):
    y, grads = gradients(one_box(name, -1 - RAMP, [10, 10, 12, 12]), device)
    assert y == 0
    assert not grads["input"].any()


@pytest.mark.parametrize("corners", [[1, 1, 1, 1], [1, 0, 1, 3], [3, 3, 1, 1]], ids=str)
@pytest.mark.parametrize(
    ("name", "options"), [("roi_align", {"aligned": True}), ("ps_roi_align", {})]
)
def test_a_box_of_no_size_gives_zero_under_adaptive_sampling(device, name, options, corners):
    call = one_box(name, RAMP + 1, corners, **options)
    y, grads = gradients(call, device)
    assert y == 0
    assert not grads["input"].any()
    assert assert_matches_reference(call.having(sampling_ratio=2), device)[0] > 0


def test_unaligned_boxes_are_at_least_one_pixel(device):
    assert value(one_box("roi_align", RAMP, [1, 1, 1, 1]), device) == RAMP[1:3, 1:3].mean()


def test_a_box_far_larger_than_the_image(device):
    assert_matches_reference(one_box("roi_align", RAMP, [0, 0, 1e5, 4], 2), device)


def test_ps_roi_pool_includes_the_last_row_and_column(device, dtype):
    y, grads = gradients(one_box("ps_roi_pool", RAMP, [0, 0, 4, 4]).astype(dtype), device)
    assert y == 7.5
    assert_array_equal(grads["input"], np.full((1, 1, 4, 4), 1 / 16))


@pytest.mark.parametrize("name", ["ps_roi_pool", "ps_roi_align"])
def test_each_position_sensitive_bin_reads_its_own_channel(device, name):
    x = np.broadcast_to(np.arange(12).reshape(1, 12, 1, 1), (1, 12, 6, 6))
    (y,) = Call.of(name, input=x, boxes=[[0, 0, 0, 6, 6]], output_size=(2, 3)).run(device)
    assert_close(y, np.arange(12).reshape(1, 2, 2, 3))


@pytest.mark.parametrize("wild", [nan, inf, 1e30])
@pytest.mark.parametrize("name", ROI)
def test_pixels_away_from_a_box_do_not_reach_it(device, name, wild):
    image = normal(9, 9)
    call = one_box(name, image, [3.2, 3.2, 4.8, 4.8])
    framed = np.pad(image[2:7, 2:7], 2, constant_values=wild)
    assert_close(call.having(input=framed[None, None]).run(device)[0], call.expected()[0])
