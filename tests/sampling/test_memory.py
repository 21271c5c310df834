"""Sampling needs memory for its operands, its results and tiles, and for nothing per tap."""

import tracemalloc

import numpy as np
import pytest

import cupyops
from tests.sampling import builders

pytestmark = pytest.mark.cpu


def peak_of(call, order):
    """Return the most bytes held while taking `order` derivatives, over those of the arrays."""
    inputs = {key: cupyops.Variable(array) for key, array in call.inputs.items()}
    tracemalloc.start()
    try:
        (y,) = results = call(inputs)
        for left in reversed(range(order)):
            results = cupyops.grad(results, [*inputs.values()], enable_double_backprop=left > 0)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak >= y.array.nbytes
    return peak / sum(array.nbytes for array in (y.array, *call.inputs.values()))


@pytest.mark.parametrize(("order", "bound"), [(0, 1), (1, 2), (2, 8)])
def test_attention_never_stores_its_samples(set_threads, order, bound):
    """They would be fourteen times the arrays."""
    set_threads(2)
    call = builders.ms_deform_attn(1, [(16, 16), (8, 8)], 2, 128, queries=1000, points=16)
    assert peak_of(call.astype(np.float32), order) < bound


@pytest.mark.parametrize(("order", "bound"), [(0, 1), (1, 2.5)])
@pytest.mark.parametrize("shape", [(1, 1, 48, 64, 64), (1, 32, 200, 200)], ids=str)
def test_grid_sample_never_stores_its_taps(set_threads, shape, order, bound):
    set_threads(2)
    call = builders.grid_sample(shape, shape[2:], smooth=True, mode="bicubic")
    assert peak_of(call.astype(np.float32), order) < bound
