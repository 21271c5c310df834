"""Each back end keeps to the declaration of every primitive."""

import inspect
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from cupyops.autograd import call_all
from cupyops.backends import Backend, backend_for
from tests.primitives import KERNELS, PRIMITIVES, uses_of

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]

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


def constants_of(primitive):
    """Give the position and the role of each operand that has no gradient."""
    roles = enumerate(primitive.operands.values())
    return [(i, role) for i, role in roles if role.gradient != "computed"]


@pytest.mark.parametrize("kernel", [kind.kernel for kind in PRIMITIVES if constants_of(kind)])
def test_a_kernel_reads_constants_of_every_dtype_that_their_roles_admit(device, kernel):
    def run(use, position, constant):
        arrays = [*use.operands[:position], constant, *use.operands[position + 1 :]]
        operands = [None if array is None else device.put(array) for array in arrays]
        with cupyops.using_config("deterministic", True):
            return [device.get(y) for y in call_all(use.primitive(), *operands) if y is not None]

    for use in uses_of(kernel, "float32"):
        for position, role in constants_of(use.kind):
            if use.operands[position] is None:
                continue
            whole = use.operands[position].clip(0, 127).round()  # which every dtype holds
            usual = run(use, position, whole.astype("float32" if "f" in role.kinds else "int64"))
            for dtype in (*INTEGERS, np.dtype("float16")):
                if dtype.kind in role.kinds:
                    found = run(use, position, whole.astype(dtype))
                    for y, expected in zip(found, usual, strict=True):
                        assert_array_equal(y, expected, str(dtype), strict=True)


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
