"""Views are read where they lie, by each kernel that the catalogue's small calls do not reach."""

import numpy as np
import pytest

from tests.boxes.builders import roi
from tests.cuda.spying import cupy_routines
from tests.deformable.builders import deform_conv
from tests.operators.layouts import channels_last, fortran, reversed_axes, shifted, strided
from tests.operators.test_layouts import assert_layouts_do_not_matter, host_arrays
from tests.pooling.builders import pool

SHAPE, LONG = (2, 3, 10, 12), {"kernel_size": 7, "stride": 1, "padding": 3}
CALLS = {
    "max tiles": pool("max_pool2d", SHAPE, kernel_size=3, stride=2, padding=1),
    "max teams": pool("adaptive_max_pool2d", (1, 2, 24, 26), output_size=1),
    "long max": pool("max_pool2d", SHAPE, **LONG),
    "average in pairs": pool("adaptive_avg_pool2d", (1, 2, 24, 26), output_size=1),
    "small planes": pool("adaptive_avg_pool2d", SHAPE, output_size=1),
    "long average": pool("avg_pool2d", SHAPE, **LONG),
    "roi_pool": roi("roi_pool", (2, 32, 5, 6), 9, output_size=2),
    "roi_align": roi("roi_align", (2, 32, 5, 6), 9, output_size=2),
    "ps_roi_align": roi("ps_roi_align", (2, 8, 5, 6), 3, output_size=2),
    "shared bins": roi("roi_align", (1, 2, 30, 40), 2, output_size=1),
    "sparse samples": deform_conv((2, 4, 19, 20), 3, (2, 2), stride=12),
}


def cropped(device, array, lay_out=lambda device, array: device.put(array)):
    margins = [(0, 0)] * 2 + [(1, 2)] * (array.ndim - 2)
    inside = (..., *[slice(1, -2)] * (array.ndim - 2))
    return lay_out(device, np.pad(array, margins, constant_values=99))[inside]


def cropped_channels_last(device, array):
    return cropped(device, array, channels_last)


@pytest.mark.parametrize("name", CALLS)
def test_a_view_gives_the_bits_of_a_clean_array(name, gpu):
    call = CALLS[name].astype(np.float32)
    arrays, keys = host_arrays(call), ("input", "upstream")
    layouts = (cropped, strided, reversed_axes, fortran, shifted)
    variants = [{key: lay(gpu, arrays[key]) for key in keys} for lay in layouts]
    assert_layouts_do_not_matter(call, gpu, arrays, variants)


@pytest.mark.parametrize("name", CALLS)
def test_a_crop_of_a_channels_last_array_gives_the_bits_of_a_dense_one(name, gpu):
    call = CALLS[name].astype(np.float32)
    crop, dense = (
        gpu.get(call(call.put(gpu) | {"input": lay(gpu, call.inputs["input"])})[0])
        for lay in (cropped_channels_last, channels_last)
    )
    np.testing.assert_array_equal(crop, dense)


@pytest.mark.parametrize("lay_out", [strided, reversed_axes, shifted, cropped_channels_last])
@pytest.mark.parametrize("name", CALLS)
def test_a_view_is_not_copied(name, lay_out, simulated_gpu):
    call = CALLS[name].astype(np.float32)
    x = lay_out(simulated_gpu, call.inputs["input"])
    arrays = call.put(simulated_gpu) | {"input": x}
    with cupy_routines() as routines:
        call(arrays)
    assert not [routine for routine in routines if routine.size == x.size]


@pytest.mark.parametrize("name", ["long max", "average in pairs"])
def test_planes_along_three_axes(name, gpu):
    call = CALLS[name].astype(np.float32)
    call = call.having(input=np.stack([call.inputs["input"], -call.inputs["input"]]))
    arrays = host_arrays(call)
    variants = [{"input": lay(gpu, arrays["input"])} for lay in (strided, reversed_axes, fortran)]
    assert_layouts_do_not_matter(call, gpu, arrays, variants)
