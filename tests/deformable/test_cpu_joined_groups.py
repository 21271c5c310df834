"""The CPU joins narrow groups into one product, which must not let one reach another."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.deformable import builders
from tests.operators.checks import gradients

pytestmark = pytest.mark.cpu


def test_nan_stays_in_its_group_where_deformable_groups_would_be_joined(cpu):
    call = builders.deform_conv((2, 48, 7, 7), 48, (2, 2), groups=48)
    call.inputs["input"][0, 5] = np.nan
    gy = np.ones((2, 48, 6, 6))
    gy[1, 9] = np.inf
    y, grads = gradients(call, cpu, gy)
    assert np.argwhere(np.isnan(y).any(axis=(2, 3))).tolist() == [[0, 5]]
    assert np.argwhere(~np.isfinite(grads["input"]).all(axis=(2, 3))).tolist() == [[1, 9]]


def test_overflow_stays_in_its_group_where_deformable_groups_would_be_joined(cpu):
    call = builders.deform_conv((2, 48, 7, 7), 48, (2, 2), groups=48).astype("float32")
    call.inputs["input"][0, 5] = call.inputs["mask"][0] = 1e30
    (y,) = call.run(cpu)
    assert np.argwhere(~np.isfinite(y).all(axis=(2, 3))).tolist() == [[0, 5]]


@pytest.mark.parametrize("wild", [np.nan, 1e30])
def test_one_image_changes_no_bit_of_another_where_deformable_groups_are_joined(cpu, wild):
    call = builders.deform_conv((2, 48, 7, 7), 48, (2, 2), groups=16).astype("float32")
    y, grads = gradients(call, cpu)
    call.inputs["input"][0, 5, 3, 3] = wild
    changed, changed_grads = gradients(call, cpu)
    assert_array_equal(changed[1], y[1])
    for key in ("input", "offset", "mask"):
        assert_array_equal(changed_grads[key][1], grads[key][1])
