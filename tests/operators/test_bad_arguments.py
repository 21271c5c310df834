"""Bad arguments raise errors that name the function, the argument and both values."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from tests.boxes.builders import box_iou, corners
from tests.convolution.builders import conv
from tests.operators.calls import Call
from tests.operators.catalogue import CATALOGUE, CONVOLUTION, NMS, POOLING, ROI, select

SIZES = ("kernel_size", "stride", "dilation", "output_size", "groups")
PADDINGS = ("padding", "output_padding")
every_call = pytest.mark.parametrize("call", CATALOGUE, ids=str)
with_geometry = pytest.mark.parametrize("call", select(*POOLING, *CONVOLUTION, *ROI), ids=str)


def assert_refused(error, call, arrays, *mentions):
    with pytest.raises(error, match=rf"^{call.name}: expected .*got ") as raised:
        call(arrays)
    for mention in mentions:
        assert str(mention) in str(raised.value)


def assert_change_is_refused(error, call, device, *mentions, **change):
    """Change one argument, whose name the message must give."""
    call = call.having(**change)
    assert_refused(error, call, call.put(device), *change, *mentions)


def resized(array, axis, size):
    return array.take(np.arange(size), axis, mode="wrap")


@every_call
def test_what_is_not_an_array(device, call, monkeypatch):
    tensor = type("Tensor", (), {"__module__": "torch"})
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=tensor))
    arrays = call.put(device)
    for key, array in call.arrays.items():
        strangers = {"masked": np.ma.array(array), "torch.Tensor": tensor(), "list": array.tolist()}
        for mention, stranger in strangers.items():
            assert_refused(TypeError, call, arrays | {key: stranger}, key, mention)


@pytest.mark.cpu
@pytest.mark.parametrize("dtype", ["complex64", "object", "U3", "timedelta64[s]"])
@pytest.mark.parametrize("call", select(*POOLING, *CONVOLUTION, *ROI, *NMS, "box_iou"), ids=str)
def test_dtypes_that_are_not_real(call, dtype):
    for key, array in call.arrays.items():
        bad = np.zeros(array.shape, dtype)
        assert_refused(TypeError, call, call.arrays | {key: bad}, key, bad.dtype)


@pytest.mark.parametrize(
    "call", select("avg_pool", "adaptive_avg_pool", *CONVOLUTION, *ROI, "linear"), ids=str
)
def test_integer_images_where_floats_are_needed(device, call):
    call = call.having(**{key: np.ones(a.shape, np.uint8) for key, a in call.inputs.items()})
    assert_refused(TypeError, call, call.put(device), "input", "float", "uint8")


@pytest.mark.parametrize("call", select(*CONVOLUTION, "linear"), ids=str)
def test_operands_must_share_a_dtype(device, call):
    for key in set(call.inputs) - {"input"}:
        change = {key: call.inputs[key].astype(np.float32)}
        assert_change_is_refused(TypeError, call, device, "float32", "float64", **change)


@with_geometry
def test_sizes_out_of_range(device, call):
    for key in set(call.options) & {*SIZES, *PADDINGS}:
        for value in (-1, -(2**63), 2**63, 2**64 + 1, *[0] * (key in SIZES)):
            assert_change_is_refused(ValueError, call, device, value, **{key: value})


@with_geometry
def test_sizes_that_are_not_ints(device, call):
    call.run(device)  # a remembered call must not vouch for an equal float
    for key in set(call.options) & {*SIZES, *PADDINGS}:
        as_floats = np.array(call.options[key], float).tolist()
        for value in (as_floats, 1.0, np.float32(2), True, {1}):
            assert_change_is_refused(TypeError, call, device, repr(value), **{key: value})


@with_geometry
def test_too_many_sizes(device, call):
    for key in set(call.options) & {*SIZES, *PADDINGS} - {"groups"}:
        value = (1,) * (call.rank + 1)
        assert_change_is_refused(ValueError, call, device, value, **{key: value})


@with_geometry
def test_an_input_of_too_few_axes(device, call):
    shape = (4,) * (call.rank - 1)
    call = call.having(
        **{
            key: np.zeros(shape, call.arrays[key].dtype)
            for key in {"input", "indices"} & set(call.arrays)
        }
    )
    assert_refused(ValueError, call, call.put(device), "input", shape)


@pytest.mark.parametrize("call", select(*CONVOLUTION, *ROI, *NMS, "box_iou"), ids=str)
def test_an_array_with_an_extra_axis(device, call):
    for key, array in call.arrays.items():
        bad = array[None, None]
        assert_change_is_refused(ValueError, call, device, bad.shape, **{key: bad})


@pytest.mark.parametrize("call", select("max_pool", "adaptive_avg_pool", "conv", *ROI), ids=str)
def test_an_empty_spatial_axis(device, call):
    empty = call.inputs["input"][..., :0]
    assert_change_is_refused(ValueError, call, device, empty.shape, input=empty)


@pytest.mark.parametrize("call", select("max_pool", "avg_pool"), ids=str)
def test_pooling_windows(device, call):
    call = call.having(ceil_mode=False, padding=0)
    assert_change_is_refused(ValueError, call, device, 7, 11, kernel_size=11)
    assert_change_is_refused(ValueError, call.having(kernel_size=1), device, padding=((0, 1),))
    assert_change_is_refused(ValueError, call, device, "full", padding="full")
    assert_change_is_refused(ValueError, call, device, padding=((0, 0, 0),))
    assert_change_is_refused(TypeError, call, device, "yes", ceil_mode="yes")
    assert_change_is_refused(ValueError, call.having(ceil_mode=True), device, padding="same")


@pytest.mark.parametrize("call", select("conv_transpose", "max_unpool"), ids=str)
def test_transposes_take_no_same_padding_nor_more_than_their_output(device, call):
    assert_change_is_refused(ValueError, call, device, "same", padding="same")
    assert_change_is_refused(ValueError, call, device, padding=50)


@pytest.mark.parametrize("call", select("avg_pool"), ids=str)
def test_the_divisor(device, call):
    assert_change_is_refused(ValueError, call, device, 0, divisor_override=0)
    assert_change_is_refused(TypeError, call, device, 1.5, divisor_override=1.5)


@pytest.mark.parametrize("call", select("max_unpool"), ids=str)
def test_unpooling_indices(device, call):
    indices = call.constants["indices"]
    fewer = indices[..., 1:]
    assert_change_is_refused(ValueError, call, device, indices.shape, fewer.shape, indices=fewer)
    assert_change_is_refused(TypeError, call, device, "float64", indices=indices.astype(float))
    assert_change_is_refused(ValueError, call, device, output_size=(3, 4, *[9] * call.rank))


def test_a_channels_last_image(device):
    call = conv((1, 3, 8, 9), 4, (3, 3))
    assert_change_is_refused(ValueError, call, device, 3, (1, 8, 9, 3), input=np.ones((1, 8, 9, 3)))


@pytest.mark.parametrize("call", select(*CONVOLUTION), ids=str)
def test_channels_that_do_not_match(device, call):
    x, weight, bias = (call.inputs[key] for key in ("input", "weight", "bias"))
    assert_change_is_refused(ValueError, call, device, 5, input=resized(x, 1, 5))
    assert_change_is_refused(ValueError, call, device, len(bias), 7, bias=resized(bias, 0, 7))
    odd = call.having(bias=resized(bias, 0, 3))
    assert_change_is_refused(ValueError, odd, device, 3, weight=resized(weight, 0, 3))
    assert_change_is_refused(ValueError, call, device, weight=weight[..., :0])
    if "groups" in call.options:
        assert_change_is_refused(ValueError, call, device, 3, groups=3)


@pytest.mark.parametrize("call", select("conv", "deform_conv"), ids=str)
def test_a_kernel_larger_than_the_padded_input(device, call):
    assert_change_is_refused(
        ValueError, call, device, 9, weight=resized(call.inputs["weight"], -1, 9)
    )


@pytest.mark.parametrize("call", select("conv_transpose"), ids=str)
def test_output_padding_stays_below_the_stride_or_the_dilation(device, call):
    assert_change_is_refused(ValueError, call, device, 2, output_padding=2)


@pytest.mark.parametrize("key", ["offset", "mask"])
@pytest.mark.parametrize("call", select("deform_conv"), ids=str)
def test_offsets_and_masks_of_the_wrong_shape(device, call, key):
    array = call.inputs[key]
    wrong = [resized(array, axis, size + 1) for axis, size in enumerate(array.shape)]
    three_groups = resized(array, 1, array.shape[1] // 2 * 3)
    for bad in (*wrong, three_groups, array[:, :0]):
        assert_change_is_refused(ValueError, call, device, bad.shape, **{key: bad})


@pytest.mark.parametrize("call", select(*ROI, *NMS, "box_iou"), ids=str)
def test_boxes_of_the_wrong_width(device, call):
    for key, boxes in call.constants.items():
        if "boxes" in key:
            assert_change_is_refused(
                ValueError, call, device, boxes[:, 1:].shape, **{key: boxes[:, 1:]}
            )


@pytest.mark.parametrize("call", select(*ROI), ids=str)
def test_boxes_of_another_rank(device, call):
    x = call.inputs["input"]
    call = call.having(input=x[:, :, None] if call.rank == 2 else x[:, :, 0], output_size=1)
    with pytest.raises(ValueError, match=rf"^{call.name}: expected (boxes|input)"):
        call.run(device)


@pytest.mark.parametrize("call", select(*ROI), ids=str)
def test_more_lists_of_boxes_than_images(device, call):
    per_image = {f"boxes[{i}]": call.constants["boxes"][:, 1:] for i in range(3)}
    call = Call(call.name, call.inputs, call.options, per_image)
    assert_refused(ValueError, call, call.put(device), "boxes", 2, 3)


@pytest.mark.parametrize("call", select(*ROI), ids=str)
def test_scales_and_sampling_ratios(device, call):
    for scale in (np.nan, np.inf, (1.0,) * 4):
        assert_change_is_refused(ValueError, call, device, scale, spatial_scale=scale)
    assert_change_is_refused(TypeError, call, device, spatial_scale="1")
    if "align" in call.name:
        assert_change_is_refused(TypeError, call, device, 2.0, sampling_ratio=2.0)


@pytest.mark.parametrize("call", select("ps_roi_pool", "ps_roi_align"), ids=str)
def test_channels_that_do_not_divide_among_the_bins(device, call):
    assert_change_is_refused(ValueError, call, device, 6, 11, input=call.inputs["input"][:, :11])


@pytest.mark.parametrize("call", select(*NMS), ids=str)
def test_nms_arguments(device, call):
    for key in set(call.constants) - {"boxes"}:
        fewer = call.constants[key][:5]
        assert_change_is_refused(
            ValueError, call, device, len(call.constants[key]), 5, **{key: fewer}
        )
    assert_change_is_refused(ValueError, call, device, "nan", iou_threshold=np.nan)
    assert_change_is_refused(TypeError, call, device, iou_threshold=None)


def test_iou_of_boxes_and_cuboids(device):
    cuboids = corners(3, [9, 9, 9])
    assert_change_is_refused(ValueError, box_iou(2, 3, 3), device, 4, 6, boxes2=cuboids)
