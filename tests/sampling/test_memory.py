"""Sampling needs memory for its operands, its results and tiles, and for nothing per tap."""

import tracemalloc
from unittest import mock

import numpy as np
import pytest

import cupyops
from tests.cuda.standin import array as standin
from tests.operators.checks import derivative_values
from tests.sampling import builders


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


@pytest.mark.cpu
@pytest.mark.parametrize(("order", "bound"), [(0, 1), (1, 2), (2, 8)])
def test_attention_never_stores_its_samples(set_threads, order, bound):
    """They would be fourteen times the arrays."""
    set_threads(2)
    call = builders.ms_deform_attn(1, [(16, 16), (8, 8)], 2, 128, queries=1000, points=16)
    assert peak_of(call.astype(np.float32), order) < bound


@pytest.mark.cpu
@pytest.mark.parametrize(("order", "bound"), [(0, 1), (1, 2.5)])
@pytest.mark.parametrize("shape", [(1, 1, 48, 64, 64), (1, 32, 200, 200)], ids=str)
def test_grid_sample_never_stores_its_taps(set_threads, shape, order, bound):
    set_threads(2)
    call = builders.grid_sample(shape, shape[2:], smooth=True, mode="bicubic")
    assert peak_of(call.astype(np.float32), order) < bound


@pytest.mark.cuda
@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize(
    "call",
    [
        builders.ms_deform_attn(1, [(4, 4), (2, 2)], 1, 64, queries=20, points=8),
        builders.grid_sample((1, 2, 8, 8, 8), (8, 8, 8), smooth=True, mode="bicubic"),
    ],
    ids=str,
)
def test_the_gpu_allocates_nothing_per_tap(simulated_gpu, call, deterministic):
    call = call.astype(np.float32)
    with (
        mock.patch.object(standin, "alloc", wraps=standin.alloc) as allocations,
        cupyops.using_config("deterministic", deterministic),
    ):
        derivative_values(call, simulated_gpu, order=2)
    largest = max(allocation.args[0] for allocation in allocations.call_args_list)
    # The input's gradient is summed in wider numbers.
    assert largest <= 4 * max(array.nbytes for array in call.inputs.values())
