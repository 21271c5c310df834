"""The bad arguments that only the operators on boxes can be given."""

import numpy as np
import pytest

from tests.boxes import builders
from tests.operators.calls import Call, stems_in
from tests.operators.catalogue import select, taking
from tests.operators.refusals import assert_change_is_refused, assert_refused


@pytest.mark.parametrize("call", select(*stems_in("boxes")), ids=str)
def test_boxes_of_the_wrong_width(device, call):
    for key, boxes in call.constants.items():
        if "boxes" in key:
            assert_change_is_refused(
                ValueError, call, device, boxes[:, 1:].shape, **{key: boxes[:, 1:]}
            )


@pytest.mark.parametrize("call", taking("spatial_scale"), ids=str)
def test_boxes_of_another_rank(device, call):
    x = call.inputs["input"]
    call = call.having(input=x[:, :, None] if call.rank == 2 else x[:, :, 0], output_size=1)
    with pytest.raises(ValueError, match=rf"^{call.name}: expected (boxes|input)"):
        call.run(device)


@pytest.mark.parametrize("call", taking("spatial_scale"), ids=str)
def test_more_lists_of_boxes_than_images(device, call):
    per_image = {f"boxes[{i}]": call.constants["boxes"][:, 1:] for i in range(3)}
    call = Call(call.name, call.inputs, call.options, per_image)
    assert_refused(ValueError, call, call.put(device), "boxes", 2, 3)


@pytest.mark.parametrize("call", taking("spatial_scale"), ids=str)
def test_scales_and_sampling_ratios(device, call):
    for scale in (np.nan, np.inf, (1.0,) * 4):
        assert_change_is_refused(ValueError, call, device, scale, spatial_scale=scale)
    assert_change_is_refused(TypeError, call, device, spatial_scale="1")
    if "sampling_ratio" in call.parameters:
        assert_change_is_refused(TypeError, call, device, 2.0, sampling_ratio=2.0)


@pytest.mark.parametrize("call", select("ps_roi_pool", "ps_roi_align"), ids=str)
def test_channels_that_do_not_divide_among_the_bins(device, call):
    assert_change_is_refused(ValueError, call, device, 6, 11, input=call.inputs["input"][:, :11])


@pytest.mark.parametrize("call", taking("iou_threshold"), ids=str)
def test_nms_arguments(device, call):
    for key in set(call.constants) - {"boxes"}:
        fewer = call.constants[key][:5]
        assert_change_is_refused(
            ValueError, call, device, len(call.constants[key]), 5, **{key: fewer}
        )
    assert_change_is_refused(ValueError, call, device, "nan", iou_threshold=np.nan)
    assert_change_is_refused(TypeError, call, device, iou_threshold=None)


def test_iou_of_boxes_and_cuboids(device):
    cuboids = builders.corners(3, [9, 9, 9])
    assert_change_is_refused(ValueError, builders.box_iou(2, 3, 3), device, 4, 6, boxes2=cuboids)
