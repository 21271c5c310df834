"""Each back end keeps to the declaration of every primitive."""

import inspect
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from cupyops.autograd import call_all
from cupyops.backends import Backend, backend_for
from tests.primitives import KERNELS, uses_of

every_kernel = pytest.mark.parametrize("kernel", KERNELS)


def test_a_back_end_has_the_declared_kernels_and_no_others(device):
    backend = backend_for(device.xp.zeros(1))
    offered = {name for name, value in vars(backend).items() if callable(value)}
    others = {name for name in vars(Backend) if not name.startswith("_")}
    assert sorted(offered - others) == sorted(KERNELS)


@every_kernel
def test_a_kernel_takes_operands_then_options_then_results(device, kernel):
    use, *_ = uses_of(kernel)
    function = getattr(backend_for(device.xp.zeros(1)), kernel)
    results = use.primitive().results(*use.operands)
    assert len(inspect.signature(function).parameters) == len(use.kind.operands) + 1 + len(results)


@every_kernel
def test_operands_suit_their_roles(kernel):
    for use in uses_of(kernel):
        for array, role in zip(use.operands, use.kind.operands.values(), strict=True):
            assert role.optional if array is None else array.dtype.kind in role.kinds


@every_kernel
def test_results_follow_from_shapes_and_dtypes_alone(kernel):
    for use in uses_of(kernel, "float32"):
        outlines = [
            None if array is None else SimpleNamespace(shape=array.shape, dtype=array.dtype)
            for array in use.operands
        ]
        results = call_all(use.primitive(), *use.operands)
        found = [None if array is None else (array.shape, array.dtype) for array in results]
        assert found == list(use.primitive().results(*outlines))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@every_kernel
def test_a_kernel_fills_the_callers_arrays_in_any_layout(device, kernel, dtype):
    for use in uses_of(kernel, dtype)[-2:]:
        operands = [None if array is None else device.put(array) for array in use.operands]
        with cupyops.using_config("deterministic", True):
            expected = call_all(use.primitive(), *operands)
            # Each result is every other element of memory, with its axes reversed.
            memory = [
                None if y is None else device.put(np.full((*y.shape[::-1], 2), 77).astype(y.dtype))
                for y in expected
            ]
            results = [None if cells is None else cells[..., 0].T for cells in memory]
            getattr(backend_for(operands[0]), kernel)(*operands, use.options, *results)
        for cells, y in zip(memory, expected, strict=True):
            if y is not None:
                assert_array_equal(device.get(cells)[..., 0].T, device.get(y))
                assert (device.get(cells)[..., 1] == np.array(77).astype(y.dtype)).all()
