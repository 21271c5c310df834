"""`linear` on one item, and its errors. The operator catalogue covers ordinary values."""

import numpy as np
import pytest

import cupyops
from tests.operators.checks import assert_close
from tests.operators.seeded import normal


def test_linear_takes_one_item_and_no_bias(device):
    x, w = normal(3), normal(2, 3)
    assert_close(device.get(cupyops.linear(device.put(x), device.put(w))), w @ x)


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda x: cupyops.linear(x, x.T), ValueError, r"input .* \(\.\.\., 2\).* got \(2, 3\)"),
        (lambda x: cupyops.linear(x, x[0]), ValueError, r"weight .* got \(3,\)"),
        (lambda x: cupyops.linear(x, x, x[0]), ValueError, r"bias .* \(2,\).* got \(3,\)"),
        (lambda x: cupyops.linear(x, x.astype("f")), TypeError, "weight .* got float32"),
    ],
)
def test_bad_arguments(misuse, error, message):
    with pytest.raises(error, match=message):
        misuse(np.ones((2, 3)))
