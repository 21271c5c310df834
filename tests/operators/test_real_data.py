"""On uneven data, a large value must spoil no result that does not depend on it."""

import numpy as np
import pytest

pytest.importorskip("hypothesis")

from tests.boxes.cases import NMS
from tests.operators.calls import Call, stems_in
from tests.operators.checks import assert_matches_reference
from tests.operators.random_calls import DIFFERENTIABLE_STEMS, for_all
from tests.operators.real_data import KINDS, assert_each_result_is_accurate, with_data
from tests.operators.seeded import normal

# A normalisation has no windows. Its own tests give it the same kinds of data.
WINDOWED_STEMS = [stem for stem in DIFFERENTIABLE_STEMS if stem not in stems_in("normalization")]


@pytest.mark.parametrize("stem", WINDOWED_STEMS)
def test_each_error_is_bounded_by_its_own_window(device, stem):
    def check(call, device):
        kinds = list(KINDS)
        if device.name != "cpu":  # the host runner is slow, so there the shape picks one kind
            kinds = [kinds[sum(call.inputs[call.first].shape) % len(kinds)]]
        for kind in kinds:
            assert_each_result_is_accurate(with_data(call, kind), device, upstream=kind)

    for_all(stem, device, check)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "call",
    [
        Call.of("linear", input=normal(2, 9, 300), weight=normal(50, 300) / 17, bias=normal(50)),
        Call.of("sum", input=normal(2, 40, 70), axis=1),
        Call.of("mean", input=normal(2, 40, 70), axis=2),
    ],
    ids=str,
)
def test_each_error_is_bounded_by_its_own_terms(device, dtype, call, kind):
    assert_each_result_is_accurate(with_data(call.astype(dtype), kind), device, upstream=kind)


@pytest.mark.parametrize(("scale", "shift"), [(1, 1e4), (1e-6, 0), (1e6, -1e8)])
@pytest.mark.parametrize("stem", ["box_iou", *NMS])
def test_boxes_that_are_tiny_huge_or_far_from_the_origin(device, stem, scale, shift):
    def check(call, device):
        boxes = {key: array for key, array in call.constants.items() if key.startswith("boxes")}
        moved = call.having(**{key: array * scale + shift for key, array in boxes.items()})
        (result,) = assert_matches_reference(moved, device)
        np.testing.assert_allclose(result, moved.expected()[0], rtol=1e-5)

    for_all(stem, device, check)
