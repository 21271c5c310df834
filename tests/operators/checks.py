"""Comparisons, and derivatives of a `Call`."""

import numpy as np
from numpy.testing import assert_array_equal

import cupyops
from tests.operators.catalogue import SELECTING
from tests.operators.seeded import normal

FLOATS = ("float16", "float32", "float64")
ERROR_BOUND = {"float16": 2e-3, "float32": 1e-5, "float64": 1e-12}
STEP = 1e-6


def assert_close(actual, expected, floor=0.0, what="result"):
    """Hold the relative L2 error to the bound for `actual`'s dtype. Non-finite values must match.

    A `floor` adds to the norm, for results that may be a few values which nearly cancel.
    """
    expected = np.asarray(expected, np.float64)
    assert actual.shape == expected.shape, what
    finite = np.isfinite(expected)
    if not finite.all():
        assert_array_equal(actual[~finite], expected[~finite], err_msg=what)
    error = np.linalg.norm(actual[finite] - expected[finite])
    allowed = ERROR_BOUND[actual.dtype.name] * (np.linalg.norm(expected[finite]) + floor)
    assert error <= allowed, f"{what} is wrong by {error:.3g}, where {allowed:.3g} is allowed"


def assert_matches_reference(call, device, floor=0.0):
    """Check a call's results and their dtypes, and return them."""
    results = call.run(device)
    for actual, expected in zip(results, call.expected(), strict=True):
        assert actual.shape == expected.shape
        follows_input = call.inputs and actual is results[0]
        assert actual.dtype == (call.dtype if follows_input else expected.dtype)
        if call.stem in SELECTING or actual.dtype.kind != "f":
            assert_array_equal(actual, expected)
        else:
            assert_close(actual, expected, floor)
    return results


def assert_same(call, other, device):
    assert_array_equal(call.run(device)[0], other.run(device)[0], strict=True)


def gradients(call, device, upstream=None):
    """Return the result, and each input's gradient by name. `upstream` defaults to ones."""
    variables = {key: cupyops.Variable(device.put(array)) for key, array in call.inputs.items()}
    y = call(call.put(device) | variables)[0]
    gy = np.broadcast_to(1 if upstream is None else upstream, y.shape).astype(y.dtype)
    grads = cupyops.grad([y], list(variables.values()), [device.put(gy)])
    return device.get(y), dict(zip(variables, map(device.get, grads), strict=True))


def derivative(call, constants, operands, order):
    """Differentiate `order` times, each time with respect to every operand so far.

    `operands` holds Variables by name: the inputs, and the cotangent of each earlier result, so
    that every cross term is reached. Missing cotangents are drawn and added. The results are
    named for their operands, and those that vanish are left out.
    """
    active = {key: operands[key] for key in call.inputs}
    results = {"result": call(constants | active)[0]}
    for level in range(1, order + 1):
        cotangents = {f"cotangent {level} of {key}": result for key, result in results.items()}
        cotangents = {key: operands.like(key, result) for key, result in cotangents.items()}
        grads = cupyops.grad(
            list(results.values()),
            list(active.values()),
            list(cotangents.values()),
            enable_double_backprop=True,
        )
        results = {key: g for key, g in zip(active, grads, strict=True) if g is not None}
        active |= cotangents
    return results


class Operands(dict):
    """Variables on a device, by name."""

    def __init__(self, device, arrays):
        super().__init__({key: cupyops.Variable(device.put(a)) for key, a in arrays.items()})
        self.device = device

    def like(self, key, result):
        """Return the named cotangent, drawn on first use with values that every dtype can hold."""
        if key not in self:
            values = normal(*result.shape, seed=len(self)).astype(np.float16).astype(result.dtype)
            self[key] = cupyops.Variable(self.device.put(values))
        return self[key]


def derivative_values(call, device, order, arrays=None):
    """Return a derivative's results and operands, on the host."""
    operands = Operands(device, arrays or call.inputs)
    results = derivative(call, call.put(device), operands, order)
    return [{key: device.get(v) for key, v in named.items()} for named in (results, operands)]


def assert_derivative_is_right(call, device, order):
    """Compare a derivative with central differences of the one below, in a random direction."""
    grads, operands = derivative_values(call, device, order)
    last = f"cotangent {order} of "
    cotangents = {key.removeprefix(last): a for key, a in operands.items() if key.startswith(last)}
    rng = np.random.default_rng(99)
    directions = {
        key: rng.standard_normal(a.shape) for key, a in operands.items() if not key.startswith(last)
    }
    assert all(grad.shape == operands[key].shape for key, grad in grads.items())

    def loss(keys, step):
        moved = operands | {key: operands[key] + step * directions[key] for key in keys}
        results, _ = derivative_values(call, device, order - 1, moved)
        return sum(np.vdot(results[name], cotangent) for name, cotangent in cotangents.items())

    def is_right_along(*keys):
        numeric = (loss(keys, STEP) - loss(keys, -STEP)) / (2 * STEP)
        present = [key for key in keys if key in grads]
        analytic = sum(np.vdot(grads[key], directions[key]) for key in present)
        scale = 1 + sum(np.linalg.norm(grads[key]) for key in present)
        return abs(analytic - numeric) <= 1e-7 * scale

    assert is_right_along(*directions), (
        f"wrong in {[k for k in directions if not is_right_along(k)]}"
    )
