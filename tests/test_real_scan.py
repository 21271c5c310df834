"""The main job on real input: second derivatives through a wide layer, on the demo's MRI volume."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from benchmarks.winograd import recording_fallbacks
from examples import samples
from tests.convolution import reference as references
from tests.convolution.reference import conv_weight_grad
from tests.operators.checks import assert_close
from tests.operators.seeded import normal


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_gradient_penalty_on_a_skull_stripped_scan(dtype):
    scans = samples.mri_volume()
    scans *= scans.min(axis=1) > 0.1
    features = cupyops.conv3d(scans, normal(32, 2, 1, 1, 1).astype("float32"))
    x = cupyops.Variable(features.astype(dtype))
    weight = cupyops.Variable((normal(32, 32, 3, 3, 3) / 30).astype(dtype))
    with recording_fallbacks() as calls:
        y = cupyops.conv3d(x, weight, padding=1)
        gx, gw = cupyops.grad([cupyops.relu(y).sum()], [x, weight], enable_double_backprop=True)
        (gx**2).sum().backward()
    assert [0 < call.share < 0.25 for call in calls] == [True, True], "left Winograd's method"

    expected = references.conv(x.array, weight.array, padding=1)
    assert 0.3 < np.mean(expected == 0) < 0.7
    assert_close(y.array, expected)
    assert_array_equal(y.array == 0, expected == 0)
    # In any float32 sum, a few of the millions of outputs within the head round across the kink.
    at_kink = (dtype == "float32") & (expected != 0) & (np.abs(expected) < 1e-5)
    opened = np.where(at_kink, y.array > 0, expected > 0).astype(float)
    expected_gx = references.conv_transpose(opened, weight.array, padding=1)
    assert_close(gx.array, expected_gx)
    assert_close(gw.array, conv_weight_grad(x.array, opened, (3, 3, 3), padding=1))
    assert_close(weight.grad, conv_weight_grad(2 * expected_gx, opened, (3, 3, 3), padding=1))
