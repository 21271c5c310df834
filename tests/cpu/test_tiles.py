"""Sizes below, at and above each tile, block and vector of the CPU kernels."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.boxes.builders import roi
from tests.cpu.edges import around
from tests.families import gathered
from tests.operators.checks import assert_close, assert_matches_reference, gradients
from tests.operators.seeded import normal
from tests.pooling.builders import pool

CALLS = gathered("cpu_cases", "tile_edges")


@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_values_and_gradients(call, cpu):
    """Hold float64 to the reference and to finite differences, and float32 to float64."""
    single = call.astype("float32")
    double = single.astype("float64")
    (y,) = assert_matches_reference(double, cpu, floor=1)
    assert_close(single.run(cpu)[0], y, floor=1)

    gy = normal(*y.shape).astype("float32")
    (trained, grads), (_, single_grads) = gradients(double, cpu, gy), gradients(single, cpu, gy)
    assert_array_equal(trained, y)
    for key, value in double.inputs.items():
        assert_close(single_grads[key], grads[key], floor=1, what=key)
        step = 1e-8 * normal(*value.shape, seed=5)  # too small to meet a kink
        ahead, behind = (double.having(**{key: value + s}).run(cpu)[0] for s in (step, -step))
        error = np.vdot(grads[key], step) - np.vdot(gy, ahead - behind) / 2
        assert abs(error) <= 1e-14 * np.linalg.norm(grads[key]), key


@pytest.mark.parametrize("size", around(48, 192, 256))
@pytest.mark.parametrize("transposed", [False, True])
def test_matmul(size, transposed):
    a, b = normal(2, size, size), normal(2, size, size, seed=1)
    b = b.swapaxes(1, 2) if transposed else b
    assert_close((cupyops.Variable(a) @ b).array, a @ b)


@pytest.mark.parametrize("kept", around(128, 256))
def test_nms_looks_through_every_block(kept):
    apart = 10.0 * np.arange(kept)[:, None] + [0, 0, 5, 5]
    boxes = np.concatenate([apart, apart + 1])
    assert_array_equal(cupyops.nms(boxes, -np.arange(2.0 * kept), 0.4), np.arange(kept))


def test_transpose_costs_no_more_than_its_windows():
    """Both would take minutes as one correlation per phase."""
    y = cupyops.conv_transpose3d(np.ones((1, 2, 2, 2)), np.ones((1, 1, 64, 64, 64)), stride=64)
    assert (y == 1).all()
    y = cupyops.conv_transpose1d(np.ones((1, 2)), np.ones((1, 1, 10**6)))
    assert_array_equal(y, [[1, *[2] * (10**6 - 1), 1]])


def test_long_sums_over_bins_and_boxes(cpu):
    volume, box = np.full((1, 1, 128, 128, 128), 0.1, "float32"), np.array([[0] * 4 + [128] * 3])
    assert_close(cupyops.roi_align(volume, box, 1, aligned=True).ravel(), [0.1])
    for name in ("roi_pool", "roi_align", "ps_roi_pool"):
        call = roi(name, (1, 1, 1, 1), 1, output_size=1).astype("float32")
        many = call.having(boxes=np.tile([0, 0, 0, 1, 1], (20000, 1)))
        assert_close(gradients(many, cpu, 0.1)[1]["input"].ravel(), [2000])
    call = pool("adaptive_max_pool2d", (1, 1), output_size=300).astype("float32")
    assert_close(gradients(call, cpu, 0.1)[1]["input"].ravel(), [9000])
