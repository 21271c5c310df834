"""The conventions of multi-scale deformable attention."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.operators.calls import Call
from tests.operators.checks import (
    assert_close,
    assert_derivative_is_right,
    assert_matches_reference,
    assert_same,
    gradients,
)
from tests.operators.seeded import normal
from tests.sampling import builders


def on_one_row(x, weight=1):
    """Sample the level [[1, 3]] once, half way down."""
    return Call.of(
        "ms_deform_attn",
        value=np.reshape([1, 3], (1, 2, 1, 1)),
        spatial_shapes=[(1, 2)],
        sampling_locations=np.reshape([x, 0.5], (1, 1, 1, 1, 1, 2)),
        attention_weights=np.full((1, 1, 1, 1, 1), weight),
    )


@pytest.mark.parametrize(
    ("x", "value", "slope"),
    [
        (-0.5, 0, 0),
        (-0.25, 0, 2),
        (0, 0.5, 2),
        (0.25, 1, 4),
        (0.5, 2, 4),
        (0.75, 3, -6),
        (1, 1.5, -6),
        (1.25, 0, 0),
    ],
)
def test_levels_extend_with_zeros_and_slopes_are_taken_rightward(device, dtype, x, value, slope):
    y, grads = gradients(on_one_row(x).astype(dtype), device)
    assert y.item() == grads["attention_weights"].item() == value
    assert grads["sampling_locations"].ravel().tolist() == [slope, -value]


@pytest.mark.parametrize("weight", [-3, 0, 100])
def test_weights_get_no_softmax(device, weight):
    y, grads = gradients(on_one_row(0.5, weight), device)
    assert (y.item(), grads["attention_weights"].item()) == (2 * weight, 2)


@pytest.mark.parametrize("sizes", [[(2, 4), (4, 1)], [(2, 1, 4), (1, 4, 2)]], ids=["2d", "3d"])
def test_levels_are_row_major_and_heads_lie_side_by_side(device, sizes):
    """There is a query for the centre of each pixel, so the result is the value."""
    centres = [(builders.whole_positions(size) + 0.5) / size[::-1] for size in sizes]
    level_of = np.repeat([0, 1], list(map(len, centres)))
    call = builders.ms_deform_attn(2, sizes, 3, 5, queries=len(level_of), points=1)
    call.inputs["sampling_locations"][...] = np.concatenate(centres)[:, None, None, None]
    call.inputs["attention_weights"][...] = np.eye(2)[level_of][:, None, :, None]
    assert_array_equal(call.run(device)[0], call.inputs["value"].reshape(2, -1, 15))


@pytest.mark.parametrize("channels", [3, 32])
@pytest.mark.parametrize("rank", [2, 3])
def test_no_sample_reads_the_level_or_the_head_beside_its_own(device, rank, channels):
    size = (2, 3, 4)[-rank:]
    call = builders.ms_deform_attn(1, [size] * 3, 3, channels, 20, 2).astype("float32")
    value, locations, _ = call.inputs.values()
    others = np.ones((3, 3), bool)
    others[1, 1] = False
    value.reshape(3, -1, 3, channels).swapaxes(1, 2)[others] = np.nan
    locations[:, :, others] = 9
    y, grads = gradients(call, device)
    assert_close(y, call.expected()[0])
    assert all(np.isfinite(array).all() for array in (y, *grads.values()))
    assert not grads["value"][np.isnan(value)].any()


@pytest.mark.parametrize("batch", [96, 154])
def test_each_item_of_any_batch_is_as_if_alone(device, batch):
    call = builders.ms_deform_attn(batch, [(3, 4), (2, 2)], 2, 4, 3, 2).astype("float32")
    assert_matches_reference(call, device)
    upstream = normal(batch, 3, 8)
    y, grads = gradients(call, device, upstream)
    for item in (np.s_[:1], np.s_[64:65], np.s_[-1:]):
        alone = call.having(**{key: array[item] for key, array in call.inputs.items()})
        y_alone, grads_alone = gradients(alone, device, upstream[item])
        assert_close(y[item], y_alone)
        for key, grad in grads.items():
            assert_close(grad[item], grads_alone[key], what=key)


@pytest.mark.parametrize("channels", [1, 16, 33])
@pytest.mark.parametrize(
    "sizes", [[(1, 1)], [(1, 2), (3, 1), (2, 3)], [(1, 2, 3), (3, 1, 2), (2, 3, 1)]], ids=str
)
def test_the_smallest_levels(device, sizes, channels):
    call = builders.ms_deform_attn(1, sizes, 2, channels, queries=3, points=3)
    assert_matches_reference(call, device)
    for order in (1, 2, 3) if channels == 16 else (1,):
        assert_derivative_is_right(call, device, order)


def test_many_levels(device):
    sizes = [(1 + level % 3, 1 + level % 4) for level in range(70)]
    call = builders.ms_deform_attn(1, sizes, 2, 4, queries=3, points=2)
    assert_matches_reference(call, device)
    assert_derivative_is_right(call, device, order=1)


@pytest.mark.parametrize(
    "form",
    [tuple, np.int64, np.uint8, lambda sizes: np.int8(sizes).tolist(), lambda s: list(np.int8(s))],
    ids=["tuple", "int64", "uint8", "lists", "rows"],
)
def test_the_forms_of_spatial_shapes(device, form):
    sizes = [(20, 17), (3, 2)]  # whose area no byte holds
    call = builders.ms_deform_attn(1, sizes, 1, 2, queries=3, points=2)
    assert_same(call.having(spatial_shapes=form(sizes)), call, device)


@pytest.mark.parametrize("empty", ["batch", "heads", "channels", "queries", "points"])
def test_empty_axes_give_zeros(device, empty):
    counts = {"batch": 2, "heads": 2, "channels": 3, "queries": 4, "points": 2} | {empty: 0}
    call = builders.ms_deform_attn(sizes=[(2, 3), (1, 2)], **counts).astype("float32")
    y, grads = gradients(call, device)
    shape = counts["batch"], counts["queries"], counts["heads"] * counts["channels"]
    assert_array_equal(y, np.zeros(shape, np.float32), strict=True)
    for key, grad in grads.items():
        assert_array_equal(grad, np.zeros_like(call.inputs[key]), strict=True)
