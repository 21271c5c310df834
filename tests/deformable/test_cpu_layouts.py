"""The CPU's kernels on channels-last and float16 arrays, which they convert a tile at a time."""

import tracemalloc

import pytest
from numpy.testing import assert_array_equal

from tests.deformable.builders import deform_conv
from tests.operators.checks import gradients
from tests.operators.formats import FORMATS, ChannelsLast, Formatted
from tests.operators.layouts import channels_last
from tests.operators.seeded import normal

pytestmark = pytest.mark.cpu

CONVERTED = [("float16", False), ("float16", True), ("float32", True)]
LAYERS = {
    "offset_groups": deform_conv((2, 96, 17, 19), 19, (3, 3), padding=1, offset_groups=2),
    "groups": deform_conv((1, 36, 6, 8), 34, (1, 1), groups=2, offset_groups=3, mask=False),
    "one_pixel": deform_conv((3, 5, 3, 3), 250, (3, 3)),
    "many_taps": deform_conv((1, 3, 7, 8, 9), 1, (4, 5, 5)),
    "long": deform_conv((1, 4, 65, 64), 3, (1, 2)),
}


@pytest.mark.parametrize("memory_format", FORMATS)
@pytest.mark.parametrize(("dtype", "by_pixel"), CONVERTED)
@pytest.mark.parametrize("layer", LAYERS)
def test_results_are_those_of_float32_planes_rounded_once(
    cpu, layer, dtype, by_pixel, memory_format
):
    call = LAYERS[layer].astype(dtype)
    plain = call.astype("float32")
    gy = normal(*plain.run(cpu)[0].shape).astype(dtype)
    wide, wide_grads = gradients(plain, cpu, gy)
    call = (ChannelsLast if by_pixel else Formatted).like(call, memory_format)
    y, grads = gradients(call, cpu, channels_last(cpu, gy) if by_pixel else gy)
    assert_array_equal(y, wide.astype(dtype), strict=True)
    for key in grads.keys() - {"bias"}:
        assert_array_equal(grads[key], wide_grads[key].astype(dtype), strict=True, err_msg=key)


@pytest.mark.parametrize(("dtype", "by_pixel"), CONVERTED)
def test_only_the_sampled_image_is_copied(cpu, dtype, by_pixel, set_threads):
    set_threads(2)
    call = deform_conv((1, 8, 192, 192), 8, (3, 3), padding=1).astype(dtype)
    arrays = call.put(cpu)
    if by_pixel:
        arrays |= {key: channels_last(cpu, arrays[key]) for key in ("input", "offset", "mask")}
    tracemalloc.start()
    try:
        (y,) = Formatted.like(call, FORMATS[by_pixel])(arrays)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    image = 4 * arrays["input"].size  # in float32
    assert y.nbytes <= peak < y.nbytes + 1.25 * image
