"""The conventions of IoU and non-maximum suppression."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.boxes import builders
from tests.boxes.cases import NMS
from tests.operators.calls import Call
from tests.operators.catalogue import select
from tests.operators.checks import FLOATS, assert_matches_reference

HALVES = [[0, 0, 2, 2], [0, 0, 2, 1]]  # their IoU is 1/2
A, B = [0, 0, 1, 1], [5, 5, 6, 6]


def kept(device, boxes, scores, threshold=0.5, **classes):
    name = "batched_nms" if classes else "nms"
    boxes, scores = np.asarray(boxes, np.float32), np.asarray(scores, np.float64)
    call = Call.of(name, boxes=boxes, scores=scores, iou_threshold=threshold, **classes)
    return call.run(device)[0].tolist()


def test_iou(device):
    (iou,) = Call.of("box_iou", boxes1=HALVES, boxes2=[HALVES[0], A, B]).run(device)
    assert_array_equal(iou, [[1, 0.25, 0], [0.5, 0.5, 0]])
    cubes = [[0, 0, 0, 2, 2, 2], [1, 1, 1, 2, 2, 2]]
    (iou,) = Call.of("box_iou", boxes1=cubes, boxes2=cubes).run(device)
    assert_array_equal(iou, [[1, 1 / 8], [1 / 8, 1]])


def test_an_empty_union_has_an_iou_of_zero(device):
    points = [[1, 1, 1, 1]] * 2
    assert not Call.of("box_iou", boxes1=points, boxes2=points).run(device)[0].any()
    assert kept(device, points, [2, 1], threshold=0) == [0, 1]


def test_float16_areas_do_not_overflow(device):
    boxes = np.array(HALVES, np.float16) * 1000
    (iou,) = Call.of("box_iou", boxes1=boxes, boxes2=boxes).run(device)
    assert_array_equal(iou, [[1, 0.5], [0.5, 1]])


@pytest.mark.parametrize("key", ["boxes1", "boxes2"])
def test_iou_refuses_boxes_that_require_a_gradient(device, key):
    call = builders.box_iou(2, 3, 4)
    arrays = call.put(device)
    with pytest.raises(ValueError, match=rf"box_iou: .*{key}"):
        call(arrays | {key: cupyops.Variable(arrays[key])})
    (iou,) = call(arrays | {key: cupyops.Variable(arrays[key], requires_grad=False)})
    assert type(iou) is device.xp.ndarray


@pytest.mark.parametrize("call", select(*NMS), ids=str)
def test_nms_of_variables_gives_a_plain_array(device, call):
    (indices,) = call({key: cupyops.Variable(array) for key, array in call.put(device).items()})
    assert type(indices) is device.xp.ndarray
    assert_array_equal(device.get(indices), call.expected()[0])


def test_suppression_is_strictly_above_the_threshold(device):
    assert kept(device, HALVES, [1, 2], threshold=0.5) == [1, 0]
    assert kept(device, HALVES, [1, 2], threshold=np.nextafter(0.5, 0)) == [1]


def test_a_suppressed_box_suppresses_nothing(device):
    chain = [[0, 0, 4, 1], [1, 0, 5, 1], [2, 0, 6, 1]]
    assert kept(device, chain, [3, 2, 1]) == [0, 2]


def test_equal_scores_keep_their_order(device):
    apart = [[i, 0, i + 1, 1] for i in range(40)]
    assert kept(device, apart * 2, [0.0, -0.0] * 40) == list(range(40))
    assert kept(device, apart, [1] * 40, idxs=np.arange(40)[::-1] % 3) == list(range(40))


def test_scores_keep_their_precision_and_may_be_infinite(device):
    assert kept(device, [A, A], [1, 1 + 1e-12]) == [1]
    assert kept(device, [A, A, B], [1e30, np.inf, -np.inf]) == [1, 2]


@pytest.mark.parametrize("other", [1, -1, 10**6, 2**32, 2**62])
def test_classes_never_affect_each_other(device, other):
    classes = [0, other, 0, other, other]
    assert kept(device, [A, A, A, A, B], [1, 2, 3, 4, 0], idxs=classes) == [3, 2, 4]


@pytest.mark.parametrize("count", [1, 63, 64, 65, 257, 1100])
@pytest.mark.parametrize("classes", [None, 3])
def test_counts_around_the_block_sizes(device, count, classes):
    assert_matches_reference(builders.nms(2, count, classes, iou_threshold=0.4), device)


@pytest.mark.parametrize("call", select(*NMS), ids=str)
def test_a_nan_score_raises(device, call):
    scores = call.constants["scores"].copy()
    scores[3] = np.nan
    with pytest.raises(ValueError, match=rf"{call.name}: .*scores.*(nan|NaN)"):
        call.having(scores=scores).run(device)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("call", select("box_iou", *NMS), ids=str)
def test_a_corner_that_is_not_finite_raises(device, call, bad):
    for key in (key for key in call.constants if "boxes" in key):
        boxes = call.constants[key].copy()
        boxes[3, -1] = bad
        with pytest.raises(ValueError, match=rf"{call.name}: .*{key}.*row 3"):
            call.having(**{key: boxes}).run(device)


@pytest.mark.parametrize(("rank", "largest"), [(2, 1e18), (3, 1e12)])
def test_boxes_are_right_until_they_are_too_large(device, rank, largest):
    boxes = np.repeat(np.float32([[-largest, largest]] * 2), rank, axis=1)
    assert_array_equal(device.get(cupyops.box_iou(device.put(boxes), device.put(boxes))), 1)
    with pytest.raises(ValueError, match=r"nms: expected boxes to be finite, and within .* row 0"):
        cupyops.nms(device.put(10 * boxes), device.put(np.ones(2)), 0.5)


@pytest.mark.parametrize("dtype", [*FLOATS, "int32", "int64"])
@pytest.mark.parametrize("call", select("box_iou", *NMS), ids=str)
def test_values_of_box_functions(device, call, dtype):
    boxes = {key: array.astype(dtype) for key, array in call.constants.items() if "boxes" in key}
    assert_matches_reference(call.having(**boxes), device)
