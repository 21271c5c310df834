"""More boxes than one table of their geometry holds."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cupyops.cpu.boxes import roi as kernels
from tests.boxes.builders import roi
from tests.boxes.cases import ROI
from tests.operators.checks import (
    assert_close,
    assert_derivative_is_right,
    assert_matches_reference,
    gradients,
)
from tests.operators.formats import ChannelsLast
from tests.operators.seeded import normal

pytestmark = pytest.mark.cpu

SHAPES = [*((name, (3, 12, 19, 23)) for name in ROI), ("roi_align", (3, 3, 6, 7, 9))]


@pytest.mark.parametrize("room", [1, 3000, 10000], ids=["one box", "a few", "most"])
@pytest.mark.parametrize(("name", "shape"), SHAPES, ids=str)
def test_cuts_change_no_result(cpu, name, shape, room, dtype, monkeypatch, set_threads):
    call = roi(name, shape, 30, output_size=2).astype(dtype)
    (y,) = call.run(cpu)
    gy = normal(*y.shape).astype(dtype)
    whole = gradients(call.astype("float64"), cpu, gy.astype(float))[1]["input"]

    monkeypatch.setattr(kernels, "LEAST_TABLE_BYTES", room)
    assert_array_equal(assert_matches_reference(call, cpu)[0], y)
    gx = gradients(call, cpu, gy)[1]["input"]
    assert_close(gx, whole)
    set_threads(3)
    assert_array_equal(gradients(ChannelsLast.like(call), cpu, gy)[1]["input"], gx)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(("name", "shape"), SHAPES, ids=str)
def test_derivatives_across_tables(cpu, name, shape, order, monkeypatch):
    monkeypatch.setattr(kernels, "LEAST_TABLE_BYTES", 2000)
    assert_derivative_is_right(roi(name, shape, 15, output_size=2), cpu, order)


@pytest.mark.parametrize("name", ROI)
def test_many_tables_keep_the_error_bound(cpu, name, dtype, monkeypatch):
    """Equal terms round the same way, so that their errors add up."""
    monkeypatch.setattr(kernels, "LEAST_TABLE_BYTES", 1)
    one = roi(name, (1, 1, 4, 4), 1, output_size=1).having(boxes=np.float32([[0, 0, 0, 3, 3]]))
    many = one.having(boxes=one.constants["boxes"].repeat(20000, 0)).astype(dtype)
    gy = np.full((20000, 1, 1, 1), 0.1, dtype)
    expected = 20000 * gradients(one, cpu, gy[:1].astype(float))[1]["input"]
    assert_close(gradients(many, cpu, gy)[1]["input"], expected)
