"""Data and checks that the tests of pooling on the GPU share."""

import math

import numpy as np
from numpy.testing import assert_array_equal

from tests.operators.checks import assert_close, assert_matches_reference, gradients
from tests.operators.seeded import normal


def awkward(shape, dtype, nans=0.03):
    """Values that tie often, and that a GPU's own comparison would get wrong."""
    rng, tiny = np.random.default_rng(shape), np.finfo(dtype).smallest_subnormal
    choices = np.array([-np.inf, -2 * tiny, -tiny, -0.0, 0.0, tiny, 2 * tiny], dtype)
    x = rng.choice(choices, shape, p=[0.4, 0.2, 0.15, 0.1, 0.1, 0.03, 0.02])
    for value in (np.nan, -np.nan, np.inf):
        x[rng.random(shape) < nans / 3] = value
    return x


def assert_maximum_is_right(call, gpu):
    """Check the values with and without indices, the indices, and the gradient."""
    y, indices = assert_matches_reference(call.having(return_indices=True), gpu)
    assert_array_equal(call.run(gpu)[0], y)
    x = call.inputs["input"]
    planes = math.prod(x.shape[: -call.rank])
    starts = np.arange(planes).reshape(x.shape[: -call.rank] + (1,) * call.rank) * (
        x.size // planes
    )
    chosen, upstream = indices >= 0, (4 * normal(*y.shape)).round()
    sources = (starts + indices)[chosen]
    assert x.ravel()[sources].tobytes() == y[chosen].tobytes()
    expected = np.bincount(sources, upstream[chosen], x.size).reshape(x.shape)
    assert_array_equal(gradients(call, gpu, upstream)[1]["input"], expected)


def assert_average_is_right(call, gpu):
    (y,) = assert_matches_reference(call, gpu)
    upstream = normal(*y.shape).astype(y.dtype)
    gx = gradients(call, gpu, upstream)[1]["input"]
    # The adjoint identity, which leaves the reference's own transpose out of it.
    probe = normal(*gx.shape, seed=1)
    expected = np.vdot(call.having(input=probe).expected()[0], upstream)
    assert_close(np.vdot(gx, probe).astype(gx.dtype), expected, floor=np.linalg.norm(gx))
