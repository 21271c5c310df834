"""Positions that are NaN, infinite or huge have their own values, and spoil no other sample."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.operators.checks import assert_close, derivative_values, gradients
from tests.operators.seeded import normal
from tests.sampling import builders
from tests.sampling.builders import EDGES, MODES, in_pixels

HUGE = {
    "float16": [65504],
    "float32": [2.0**24, 2.0**30, 2.0**31, 2.0**32, 1e10, 2.0**63, 3e38],
    "float64": [2.0**31 - 1, 2.0**31 + 0.25, 2.0**32, 2.0**53, 2.0**63, 3e38, 1e300, 1.7e308],
}
# Few channels and many have loops of their own.
SHAPES = [(2, 1, 5, 7), (1, 18, 5, 7), (1, 2, 3, 5, 7)]
every_shape = pytest.mark.parametrize("shape", SHAPES, ids=str)
every_mode = pytest.mark.parametrize("mode", MODES)
every_edge = pytest.mark.parametrize(("padding_mode", "align_corners"), EDGES)


def far(dtype, finite=False):
    return [sign * value for value in HUGE[dtype] + [np.inf] * (not finite) for sign in (1, -1)]


def scattered(call, key, values):
    """Put each value in each coordinate of some position, and mark the positions that got one."""
    positions = call.inputs[key].copy()
    rows = positions.reshape(-1, positions.shape[-1])
    rank, wild = rows.shape[1], np.zeros(len(rows), bool)
    chosen = np.random.default_rng(0).permutation(len(rows))[: len(values) * rank]
    rows[chosen, np.arange(len(chosen)) % rank] = np.repeat(values, rank)
    wild[chosen] = True
    return call.having(**{key: positions}), wild.reshape(positions.shape[:-1])


def sampling(shape, dtype, **options):
    return builders.grid_sample(shape, (2, 4, 21)[2 - len(shape) :], **options).astype(dtype)


@pytest.mark.parametrize("rank", [2, 3])
@every_mode
def test_ones_far_away_in_every_coordinate_are_zero(device, mode, rank):
    positions = np.array([[3e38, -3e38, 3e38], [np.inf, -np.inf, np.inf], [-np.inf] * 3])
    call = in_pixels(np.ones((4,) * rank), positions[:, :rank], mode=mode, normalized=True)
    assert_array_equal(call.astype("float32").run(device)[0].ravel(), [0, 0, 0])


@every_shape
@every_mode
@pytest.mark.parametrize("padding_mode", ["zeros", "border"])
def test_a_huge_position_is_like_one_just_out_of_reach(device, dtype, padding_mode, mode, shape):
    tame = sampling(shape, dtype, mode=mode, padding_mode=padding_mode)
    call, _ = scattered(tame, "grid", far(dtype))
    near = call.having(grid=call.inputs["grid"].clip(-9, 9))
    assert_close(call.run(device)[0], near.expected()[0])
    for order in (1, 2):
        actual, expected = (derivative_values(c, device, order)[0] for c in (call, near))
        for key, values in actual.items():
            assert_close(values, expected[key], what=key)
    slopes = gradients(call, device)[1]["grid"]
    assert not slopes[np.abs(call.inputs["grid"]) > 9].any()


@every_shape
@every_mode
@pytest.mark.parametrize(("padding_mode", "align_corners"), EDGES[2:])
def test_an_image_repeats_for_ever(device, dtype, padding_mode, align_corners, mode, shape):
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    tame = sampling(shape, dtype, normalized=False, **options)
    call, _ = scattered(tame, "grid", far(dtype, finite=True))
    y, grads = gradients(call, device)
    assert_close(y, call.expected()[0])
    # This is a multiple of every period, and the remainder is exact.
    near = np.fmod(call.inputs["grid"].astype(np.float64), 840).astype(dtype)
    for key, expected in gradients(call.having(grid=near), device)[1].items():
        assert_close(grads[key], expected, what=key)


@pytest.mark.parametrize("deterministic", [False, True])
@every_shape
@every_mode
@every_edge
def test_a_nan_position_spoils_only_its_own_sample(
    device, padding_mode, align_corners, mode, shape, deterministic
):
    """An image that repeats has no value at infinity either."""
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    repeats = padding_mode not in ("zeros", "border")
    tame = sampling(shape, "float32", **options)
    call, lost = scattered(tame, "grid", [np.nan, -np.nan, *[np.inf, -np.inf] * repeats])
    upstream = normal(*shape[:2], *lost.shape[1:])
    with cupyops.using_config("deterministic", deterministic):
        y, grads = gradients(call, device, upstream)
    y_tame, expected = gradients(tame, device, upstream * ~lost[:, None])
    assert_array_equal(y, np.where(lost[:, None], np.nan, y_tame))
    assert_close(grads["input"], expected["input"])
    expected["grid"][lost] = 0 if mode == "nearest" else np.nan
    assert_close(grads["grid"], expected["grid"])


@every_mode
@every_edge
def test_nan_wins_over_a_coordinate_that_is_outside(
    device, dtype, padding_mode, align_corners, mode
):
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    positions = [[np.nan, 50, 1], [-np.inf, np.nan, 1], [1, np.inf, np.nan]]
    (y,) = in_pixels(np.ones((3, 3, 3)), positions, **options).astype(dtype).run(device)
    assert np.isnan(y).all()


@every_mode
@pytest.mark.parametrize("padding_mode", builders.PADDING_MODES)
def test_aligned_corners_put_all_but_infinity_on_a_lone_pixel(device, padding_mode, mode):
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": True}
    positions = [(0, y) for y in (-5, 3e38, np.inf, -np.inf)]
    call = in_pixels([[1, 2, 3]], positions, normalized=True, **options).astype("float32")
    at_infinity = {"zeros": 0, "border": 2}.get(padding_mode, np.nan)
    for (y,) in call.run(device), call.expected():
        assert_array_equal(y.ravel(), [2, 2, at_infinity, at_infinity])


@every_shape
@every_edge
@pytest.mark.parametrize("labels", ["uint8", "int64"])
def test_label_maps_at_wild_positions(device, dtype, labels, padding_mode, align_corners, shape):
    options = {"padding_mode": padding_mode, "align_corners": align_corners, "normalized": False}
    call = sampling(shape, dtype, mode="nearest", **options)
    call, _ = scattered(call, "grid", [np.nan, *far(dtype)])
    call = call.having(input=np.random.default_rng(0).integers(1, 256, shape, labels))
    assert_array_equal(call.run(device)[0], call.expected()[0], strict=True)


@every_mode
@every_edge
def test_any_bits_as_positions_leave_ones_within_their_range(
    device, dtype, padding_mode, align_corners, mode
):
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    call = builders.grid_sample((1, 1, 2, 3, 5), (1, 1, 300), **options).astype(dtype)
    x, grid = call.inputs.values()
    grid = np.frombuffer(np.random.default_rng(0).bytes(grid.nbytes), dtype).reshape(grid.shape)
    y, grads = gradients(call.having(input=np.ones_like(x), grid=grid), device)
    kept = ~np.isnan(y)
    assert kept.mean() > 0.8
    if padding_mode != "zeros":
        assert_close(y[kept], np.ones(kept.sum()))
    assert np.abs(y[kept]).max() < 1.4  # the cubic overshoots
    assert_close(grads["input"].sum(dtype=float).astype(dtype), y[kept].sum(dtype=float))


def attention(rank, channels, dtype):
    sizes = [(2, 3, 4)[-rank:], (1, 2, 2)[-rank:]]
    return builders.ms_deform_attn(2, sizes, 2, channels, queries=9, points=3).astype(dtype)


@pytest.mark.parametrize("channels", [3, 32])
@pytest.mark.parametrize("rank", [2, 3])
def test_attention_finds_nothing_far_away(device, dtype, rank, channels):
    call, _ = scattered(attention(rank, channels, dtype), "sampling_locations", far(dtype))
    near = call.having(sampling_locations=call.inputs["sampling_locations"].clip(-9, 9))
    assert_close(call.run(device)[0], near.expected()[0])
    for order in (1, 2):
        actual, expected = (derivative_values(c, device, order)[0] for c in (call, near))
        for key, values in actual.items():
            assert_close(values, expected[key], what=key)


@pytest.mark.parametrize("channels", [3, 32])
@pytest.mark.parametrize("rank", [2, 3])
def test_a_nan_location_spoils_only_its_own_head(device, dtype, rank, channels):
    tame = attention(rank, channels, dtype)
    call, lost = scattered(tame, "sampling_locations", [np.nan])
    y, grads = gradients(call, device)
    assert_array_equal(np.isnan(y), np.repeat(lost.any(axis=(3, 4)), channels, axis=2))
    assert_close(y, call.expected()[0])
    without = tame.having(attention_weights=tame.inputs["attention_weights"] * ~lost)
    _, expected = gradients(without, device)
    expected["sampling_locations"][lost] = expected["attention_weights"][lost] = np.nan
    for key, grad in grads.items():
        assert_close(grad, expected[key], what=key)
