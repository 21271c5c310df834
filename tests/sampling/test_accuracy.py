"""Narrow dtypes keep their digits in wide images and in crowded gradients."""

import numpy as np
import pytest

import cupyops
from tests.operators.checks import assert_close, derivative_values, gradients
from tests.operators.seeded import normal
from tests.sampling import builders
from tests.sampling.builders import EDGES, MODES, along_a_row


def assert_follows_float64(call, device, cpu, upstream=None):
    """Each array keeps its own dtype. The references hold the float64 kernels."""
    (expected,) = call.expected()
    upstream = normal(*expected.shape) if upstream is None else upstream
    upstream = np.asarray(upstream).astype(call.dtype)
    y, grads = gradients(call, device, upstream)
    assert y.dtype == call.dtype
    assert_close(y, expected)
    for key, exact in gradients(call.astype("float64"), cpu, upstream)[1].items():
        assert grads[key].dtype == call.inputs[key].dtype
        assert_close(grads[key], exact, what=key)


def with_float16(call, *keys):
    call = call.astype("float32")
    return call.having(**{key: call.inputs[key].astype(np.float16) for key in keys})


@pytest.mark.parametrize("grid_dtype", ["float16", "float32"])
@pytest.mark.parametrize("align_corners", [False, True])
def test_float16_stripes_are_as_in_float32(device, align_corners, grid_dtype):
    options = {"normalized": True, "align_corners": align_corners}
    call = along_a_row(np.arange(1000) % 2, np.linspace(-1, 1, 777), **options).astype(grid_dtype)
    (y,) = call.having(input=call.inputs["input"].astype(np.float16)).run(device)
    assert y.dtype == np.float16
    assert np.abs(y - call.expected()[0]).max() < 5e-4


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", [(2, 1, 3, 5000), (1, 17, 2, 700, 3)], ids=str)
def test_a_float32_grid_beside_float16_is_not_narrowed(device, cpu, shape, mode):
    call = builders.grid_sample(shape, (2, 3, 11)[2 - len(shape) :], mode=mode)
    assert_follows_float64(with_float16(call, "input"), device, cpu, 0.125)


@pytest.mark.parametrize("narrow", [(), ("attention_weights",), ("sampling_locations",)], ids=str)
@pytest.mark.parametrize("channels", [3, 32])
def test_float32_locations_and_weights_beside_float16(device, cpu, channels, narrow):
    width = 60 if "sampling_locations" in narrow else 3000
    call = builders.ms_deform_attn(1, [(2, width), (3, 4)], 2, channels, queries=9, points=3)
    assert_follows_float64(with_float16(call, "value", *narrow), device, cpu)


@pytest.mark.parametrize(
    "call",
    [
        builders.grid_sample((2, 3, 4, 5), (3, 4), mode="bicubic"),
        builders.ms_deform_attn(2, [(4, 5), (2, 3)], 2, 3, queries=5, points=2),
    ],
    ids=str,
)
@pytest.mark.parametrize("order", [2, 3])
def test_higher_orders_in_mixed_dtypes(device, cpu, call, order):
    call = with_float16(call, call.first)
    actual, operands = derivative_values(call, device, order)
    expected, _ = derivative_values(call.astype("float64"), cpu, order)
    assert actual.keys() == expected.keys()
    for key, values in actual.items():
        assert values.dtype == operands[key].dtype
        # A float32 result may have a float16 among its terms' factors.
        assert_close(values.astype(np.float16), expected[key], what=key)


@pytest.mark.parametrize(("padding_mode", "align_corners"), EDGES)
@pytest.mark.parametrize("mode", MODES)
def test_float32_far_from_the_origin(device, cpu, mode, padding_mode, align_corners):
    """A position rounded to float32 would be off by up to 0.004 pixels here."""
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    for size in (2, 70_001), (70_001, 2):
        call = builders.grid_sample((1, 1, *size), (5, 21), **options)
        assert_follows_float64(call.astype("float32"), device, cpu)


@pytest.mark.parametrize(("padding_mode", "align_corners"), EDGES)
def test_a_row_of_millions_of_pixels(device, cpu, padding_mode, align_corners):
    options = {"mode": "bicubic", "padding_mode": padding_mode, "align_corners": align_corners}
    width = 2**20 + 2**10 + 1
    xs = np.add.outer(np.arange(-2, 4) * width, np.arange(-4, 4, 0.5)).ravel()
    call = along_a_row(np.arange(width) % 7, xs, **options)
    assert_follows_float64(call.astype("float32"), device, cpu)


def test_float32_attention_far_from_the_origin(device, cpu):
    call = builders.ms_deform_attn(1, [(1, 70_001), (50_001, 1)], 1, 2, queries=30, points=2)
    assert_follows_float64(call.astype("float32"), device, cpu)


def assert_crowd_keeps_its_digits(call, device, cpu):
    for deterministic in (False, True) if device.name == "cuda" else (False,):
        with cupyops.using_config("deterministic", deterministic):
            for upstream in (0.1, None):
                assert_follows_float64(call, device, cpu, upstream)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(
    ("shape", "mode"),
    [
        ((1, 1, 64, 64), "nearest"),
        ((1, 1, 200, 200), "bilinear"),
        ((1, 17, 4, 4), "bilinear"),
        ((1, 2, 9, 9), "bicubic"),
        ((1, 1, 6, 6, 6), "bilinear"),
    ],
    ids=str,
)
def test_very_many_samples_of_one_place(device, cpu, shape, mode, dtype):
    output = (1, 150 if device.name == "cpu" else 30, 200)[2 - len(shape) :]
    call = builders.grid_sample(shape, output, mode=mode, normalized=False)
    call.inputs["grid"][...] = 1.3
    assert_crowd_keeps_its_digits(call.astype(dtype), device, cpu)


def test_very_many_samples_that_the_border_gathers_in_a_corner(device, cpu):
    call = builders.grid_sample((1, 1, 100, 100), (100, 100), padding_mode="border")
    call = call.having(grid=call.inputs["grid"] + 9)
    assert_crowd_keeps_its_digits(call.astype("float32"), device, cpu)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(("queries", "points"), [(3000, 4), (2, 6000)])
def test_very_many_points_at_one_place(device, cpu, queries, points, dtype):
    call = builders.ms_deform_attn(1, [(40, 50)], 1, 4, queries, points)
    call.inputs["sampling_locations"][...] = 0.303
    call.inputs["attention_weights"][...] = 0.01
    assert_crowd_keeps_its_digits(call.astype(dtype), device, cpu)
