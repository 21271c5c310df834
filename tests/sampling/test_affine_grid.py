"""`affine_grid`: its conventions, its accuracy, its tiles and its errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.operators.calls import Call
from tests.operators.checks import FLOATS, assert_close, assert_matches_reference, gradients
from tests.operators.refusals import assert_change_is_refused
from tests.operators.seeded import normal
from tests.sampling import reference
from tests.sampling.builders import affine_grid

# The CPU has 12 lanes, 512 columns and 8,192 points, and the GPU 192 threads and 6,144 elements.
SIZES = [
    *((2, n) for n in (1, 5, 6, 7, 47, 48, 49, 511, 512, 513)),
    *((2, 1, n) for n in (1, 3, 4, 5, 31, 32, 33, 512, 1023, 1024, 1025)),
    *((n, 64) for n in (47, 48, 49, 127, 128, 129)),
    (9001, 1),
    (7, 23, 55),
]


def identity(size, **options):
    theta = np.eye(len(size), len(size) + 1)[None]
    return Call.of("affine_grid", theta=theta, size=(1, 1, *size), **options)


def exact_gradient(call, gy):
    points = reference.lattice(call.options["size"][2:], call.options.get("align_corners"))
    return gy.reshape(len(gy), -1, gy.shape[-1]).mT @ points.reshape(-1, points.shape[-1])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_values_and_gradients_at_each_tile(device, size, dtype):
    call = affine_grid(2, size, align_corners=size[-1] % 2 == 1).astype(dtype)
    (grid,) = assert_matches_reference(call, device)
    gy = normal(*grid.shape).astype(dtype)
    assert_close(gradients(call, device, gy)[1]["theta"], exact_gradient(call, gy))


@pytest.mark.parametrize(
    ("align_corners", "x"),
    [(None, [-0.75, -0.25, 0.25, 0.75]), (False, [-0.5, 0.5]), (True, [-1, 0, 1]), (True, [0])],
)
def test_the_identity_gives_the_pixels_centres_with_x_first(device, align_corners, x):
    (grid,) = identity((1, len(x)), align_corners=align_corners).run(device)
    assert_array_equal(grid[0, 0], np.column_stack([x, np.zeros(len(x))]))


@pytest.mark.parametrize("dtype", FLOATS)
def test_aligned_corners_are_exact(device, dtype):
    # In float64, 49 times its reciprocal is not 1.
    (grid,) = identity((50, 2, 50), align_corners=True).astype(dtype).run(device)
    assert_array_equal(grid[0, [0, -1], [0, -1], [0, -1]], [[-1] * 3, [1] * 3])


def test_float32_positions_are_rounded_once(device):
    call = affine_grid(2, (9, 11, 301)).astype(np.float32)
    assert_allclose(call.run(device)[0], call.expected()[0], rtol=2.0**-24, atol=1e-14)


def test_a_large_common_gradient_does_not_drown_the_linear_terms(device):
    call = affine_grid(1, (150, 201)).astype(np.float32)
    gy = (1e4 + normal(1, 150, 201, 2)).astype(np.float32)
    assert_allclose(gradients(call, device, gy)[1]["theta"], exact_gradient(call, gy), rtol=1e-6)


def test_nan_stays_in_its_item_and_component(device):
    call = affine_grid(2, (3, 4, 5))
    call.inputs["theta"][1, 2, 0] = np.nan
    gy = np.ones((2, 3, 4, 5, 3))
    gy[0, 1, 1, 1, 1] = np.nan
    grid, grads = gradients(call, device, gy)
    assert_array_equal(np.isnan(grid).mean((1, 2, 3)), [[0, 0, 0], [0, 0, 1]])
    assert_array_equal(np.isnan(grads["theta"]).mean(2), [[0, 1, 0], [0, 0, 0]])


@pytest.mark.parametrize("convert", [list, np.array, np.uint8, type("Size", (tuple,), {})])
def test_the_size_may_be_any_sequence_of_ints(device, convert):
    call = affine_grid(2, (3, 200))
    (grid,) = call.having(size=convert(call.options["size"])).run(device)
    assert_array_equal(grid, call.run(device)[0], strict=True)


@pytest.mark.parametrize(
    ("error", "change"),
    [
        (ValueError, {"theta": np.zeros((2, 3))}),
        (ValueError, {"theta": np.zeros((2, 3, 3))}),
        (ValueError, {"size": (4, 5)}),
        (ValueError, {"size": (2, 3, 4, 5, 6)}),
        (ValueError, {"size": (1, 3, 4, 5)}),
        (ValueError, {"size": (2, -1, 4, 5)}),
        (ValueError, {"size": (2, 3, 0, 5)}),
        (ValueError, {"size": (2, 3, 4, 2**64)}),
        (TypeError, {"size": (2, 3, 4.0, 5)}),
        (TypeError, {"size": (2, 3, True, 5)}),
        (TypeError, {"size": 4}),
        (TypeError, {"align_corners": 1}),
    ],
    ids=str,
)
def test_bad_arguments(device, error, change):
    call = affine_grid(2, (4, 5))
    call.run(device)  # a remembered call must not vouch for an equal float
    (value,) = change.values()
    assert_change_is_refused(error, call, device, getattr(value, "shape", value), **change)


def test_a_grid_that_no_machine_could_hold_is_refused(device):
    with pytest.raises(ValueError, match="affine_grid: expected a result of at most"):
        identity((2**30,) * 3).run(device)
