"""Channels-last convolution on the CPU: random geometry, real data, and what it copies."""

import tracemalloc

import numpy as np
import pytest

import cupyops
from cupyops.cpu.runtime import slabs
from tests.convolution import builders
from tests.convolution.test_cpu_methods import random_call
from tests.operators.checks import assert_close, assert_matches_reference, gradients
from tests.operators.formats import FORMATS, ChannelsLast, Formatted
from tests.operators.real_data import KINDS, assert_each_result_is_accurate, with_data
from tests.operators.seeded import normal

pytestmark = pytest.mark.cpu

LAYERS = {
    "pointwise": builders.conv((2, 40, 13, 18), 24, (1, 1)),
    "strided": builders.conv((2, 24, 13, 18), 40, (3, 3), stride=2, padding=1),
    "depthwise": builders.conv((2, 20, 13, 18), 20, (3, 3), padding=1, groups=20),
    "narrow groups": builders.conv((2, 36, 13, 18), 36, (3, 3), padding=1, groups=9),
    "stem": builders.conv((2, 3, 13, 18), 32, (5, 5), stride=2, padding=2),
    "winograd": builders.conv((2, 32, 13, 18), 48, (3, 3), padding=1),
    "winograd in groups": builders.conv((2, 70, 3, 13, 18), 66, (3, 3, 3), padding=1, groups=2),
    "transposed": builders.conv_transpose((2, 24, 7, 9), 16, (4, 4), stride=2, padding=1),
}


def assert_gradients_match(call, other, cpu):
    gy = normal(*call.expected()[0].shape).astype(call.dtype)
    expected = gradients(other.astype("float64"), cpu, gy)[1]
    for key, grad in gradients(call, cpu, gy)[1].items():
        assert_close(grad, expected[key], floor=1, what=f"{key} of {call!r}")


@pytest.mark.parametrize("depthwise", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_random_geometry(cpu, seed, depthwise):
    rng = np.random.default_rng(seed)
    for _ in range(12):
        plain = random_call(rng, depthwise).astype(rng.choice(["float32", "float64"]))
        call = ChannelsLast.like(plain, str(rng.choice(FORMATS, p=[0.2, 0.8])))
        assert_matches_reference(call, cpu, floor=1)
        assert_gradients_match(call, plain, cpu)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", LAYERS)
def test_each_error_is_bounded_by_its_own_window(cpu, name, kind):
    call = ChannelsLast.like(with_data(LAYERS[name].astype("float32"), kind))
    assert_each_result_is_accurate(call, cpu, upstream=kind)


@pytest.mark.parametrize("name", LAYERS)
def test_nan_reaches_only_the_windows_that_cover_it(cpu, name):
    x = LAYERS[name].inputs["input"].copy()
    x[1, -1, ..., 3, -1] = x[0, 0, ..., 0, 0] = np.nan
    assert_matches_reference(ChannelsLast.like(LAYERS[name].having(input=x)), cpu)


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(
    ("dtype", "kind", "memory_format"),
    [
        ("float16", Formatted, "contiguous"),
        ("float16", ChannelsLast, "channels_last"),
        ("float32", Formatted, "channels_last"),
        ("float32", ChannelsLast, "contiguous"),
    ],
)
def test_arrays_that_are_converted_in_slabs(cpu, monkeypatch, name, dtype, kind, memory_format):
    plain = builders.with_epilogue(LAYERS[name], None).astype(dtype)
    call = kind.like(plain, memory_format)
    monkeypatch.setattr(slabs, "SLAB_ELEMENTS", call.inputs["weight"].size)
    assert_matches_reference(call, cpu)
    assert_gradients_match(call, plain, cpu)


@pytest.mark.parametrize(
    ("dtype", "memory_format"),
    [("float32", "channels_last"), ("float32", "contiguous"), ("float16", "channels_last")],
)
@pytest.mark.parametrize(("taps", "groups"), [(1, 1), (2, 1), (3, 1), (3, 32)])
def test_no_large_array_is_copied(set_threads, taps, groups, dtype, memory_format):
    set_threads(2)
    x = np.ones((1, 512, 512, 32), dtype).transpose(0, 3, 1, 2)
    weight = cupyops.PackedWeight(np.ones((32, 32 // groups, taps, taps), dtype))
    tracemalloc.start()
    try:
        with cupyops.using_config("memory_format", memory_format):
            y = cupyops.conv2d(x, weight, groups=groups, activation="relu")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert y[0, 0, 0, 0] == pytest.approx(weight.array[0].size, rel=1e-4)
    assert y.nbytes <= peak < y.nbytes + 8e6
