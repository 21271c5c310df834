"""The CPU's kernels on channels-last and float16 arrays, which they read and write in place."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.boxes.builders import roi
from tests.operators.checks import gradients
from tests.operators.formats import FORMATS, ChannelsLast, Formatted
from tests.operators.layouts import channels_last
from tests.operators.seeded import normal

pytestmark = pytest.mark.cpu

NAMES = ["roi_pool", "roi_align", "ps_roi_pool", "ps_roi_align"]
CONVERTED = [("float16", False), ("float16", True), ("float32", True)]


@pytest.mark.parametrize("memory_format", FORMATS)
@pytest.mark.parametrize(("dtype", "by_pixel"), CONVERTED)
@pytest.mark.parametrize(
    ("shape", "count", "bins"),
    [
        ((2, 54, 19, 23), 15, (2, 3)),
        ((3, 16, 15, 16), 2, (1, 1)),
        ((1, 15, 1, 1), 3, (1, 3)),
        ((1, 36, 150, 141), 4, (3, 3)),
        ((1, 272, 9, 8), 3, (16, 17)),
    ],
    ids=str,
)
@pytest.mark.parametrize("name", NAMES)
def test_results_are_those_of_float32_planes_rounded_once(
    cpu, name, shape, count, bins, dtype, by_pixel, memory_format
):
    call = roi(name, shape, count, output_size=bins).astype(dtype)
    plain = call.astype("float32")
    gy = normal(*plain.run(cpu)[0].shape).astype(dtype)
    wide, wide_grads = gradients(plain, cpu, gy)
    call = (ChannelsLast if by_pixel else Formatted).like(call, memory_format)
    y, grads = gradients(call, cpu, channels_last(cpu, gy) if by_pixel else gy)
    assert_array_equal(call.run(cpu)[0], y, strict=True)
    assert_array_equal(y, wide.astype(dtype), strict=True)
    assert_array_equal(grads["input"], wide_grads["input"].astype(dtype), strict=True)


def test_small_boxes_that_overlap_round_their_gradient_once(cpu):
    boxes = np.array([[0, 1, 1, 4, 4]] * 8 + [[0, 55, 55, 58, 58]], "float32")
    half = roi("roi_align", (1, 8, 60, 60), 9, output_size=2).having(boxes=boxes).astype("float16")
    gy = normal(9, 8, 2, 2).astype("float16")
    found, wide = (gradients(c, cpu, gy)[1]["input"] for c in (half, half.astype("float32")))
    assert_array_equal(found, wide.astype("float16"), strict=True)


@pytest.mark.parametrize(("dtype", "by_pixel"), CONVERTED)
@pytest.mark.parametrize("name", NAMES)
def test_neither_input_nor_result_is_copied(cpu, name, dtype, by_pixel, set_threads):
    set_threads(2)
    x = np.ones((2, 4096, 12, 12), dtype)
    x = channels_last(cpu, x) if by_pixel else x
    boxes = np.array([[0, 0, 0, 11, 11], [1, 2, 3, 9, 8]] * 32, "float32")
    tracemalloc.start()
    try:
        with cupyops.using_config("memory_format", FORMATS[by_pixel]):
            y = getattr(cupyops, name)(x, boxes, 2)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert y.nbytes <= peak < 1.5 * y.nbytes
