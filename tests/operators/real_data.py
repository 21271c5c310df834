"""Data as users have it, and bounds on the error of each single result."""

from dataclasses import replace

import numpy as np

import cupyops
from tests.convolution.reference import error_scale
from tests.devices import Device
from tests.families import gathered
from tests.operators.catalogue import SELECTING
from tests.operators.checks import ERROR_BOUND, gradients
from tests.operators.seeded import normal

# Of a filter's summed magnitudes times the largest magnitude in the window.
CONVOLUTION_BOUND = {"float16": 2e-3, "float32": 1e-4, "float64": 1e-12}
TERM_SIZES = dict(gathered("cases", "TERM_SIZES"))


def _per_pixel(values):
    return normal(len(values), 1, *values.shape[2:], seed=11)


def _blob(values):
    """Mark a ball in each image, and a few pixels outside it."""
    sizes = values.shape[2:]
    distance = sum(
        ((i + 0.5) / n - 0.4) ** 2 for i, n in zip(np.indices(sizes), sizes, strict=True)
    )
    return (distance < 0.1) | (_per_pixel(values) > 2.3)


def _badly_scaled(values, reach):
    per_plane = normal(*values.shape[:2], *[1] * (values.ndim - 2), seed=12)
    return values * reach ** np.tanh(_per_pixel(values) + per_plane / 2)


# Each turns standard-normal values into others of magnitudes up to about `reach`.
KINDS = {
    "sparse": lambda values, reach: values * _blob(values),
    "masked": lambda values, reach: np.where(_blob(values), values / 100, 1 - reach),
    "offset": lambda values, reach: values + reach,
    "non-negative": lambda values, reach: np.maximum(values * _per_pixel(values), 0) ** 2 / 4,
    "badly scaled": _badly_scaled,
}


def like_real_data(values, kind):
    reach = 30 if values.dtype == np.float16 else 1e4
    return KINDS[kind](values.astype(np.float64), reach).astype(values.dtype)


def with_data(call, kind):
    return call.having(**{call.first: like_real_data(call.inputs[call.first], kind)})


def assert_within(actual, expected, allowed, what="result"):
    """Hold each element to its own allowance, and to rounding to its dtype."""
    limits = np.finfo(actual.dtype)
    underflow = np.where(allowed > 0, float(limits.smallest_subnormal), 0)
    with np.errstate(over="ignore", invalid="ignore"):
        rounded, error = expected.astype(actual.dtype), np.abs(actual - expected)
        allowed = allowed + underflow + float(limits.eps) * np.abs(np.nan_to_num(expected))
        right = (error <= allowed) | (actual == rounded) | (np.isnan(actual) & np.isnan(expected))
    if not right.all():
        at = tuple(np.argwhere(~right)[0].tolist())
        raise AssertionError(
            f"{what} is wrong in {np.sum(~right)} places: at {at} it is {actual[at]}, "
            f"not {expected[at]} ± {allowed[at]:.3g}"
        )


def assert_each_result_is_accurate(call, device, upstream):
    """Bound the error of each output, and of each gradient, by the values that it depends on.

    The expected gradients come from direct float64 arithmetic, which the references hold.
    """
    exact = call.astype(np.float64)
    expected = exact.expected()[0]
    gy = like_real_data(normal(*expected.shape, seed=7).astype(call.dtype), upstream)
    with cupyops.using_config("winograd", False):
        expected_grads = gradients(exact, Device.named("cpu"), gy)[1]
        allowed, allowed_grads = _allowances(exact, gy.astype(np.float64), call.dtype.name)
    y, grads = gradients(call, device, gy)
    assert_within(y, expected, allowed, f"{call!r}")
    for key, grad in grads.items():
        assert_within(grad, expected_grads[key], allowed_grads[key], f"{key} of {call!r}")


def _allowances(call, gy, dtype):
    """Allow a share of the summed magnitudes of each result's terms."""
    y, grads = TERM_SIZES.get(call.stem, _term_sizes)(call, gy)
    allowed = 0 if call.stem in SELECTING else ERROR_BOUND[dtype] * y
    allowed_grads = {key: ERROR_BOUND[dtype] * grad for key, grad in grads.items()}
    if call.stem in ("conv", "conv_transpose"):
        x, weight, transposed = call.inputs["input"], call.inputs["weight"], call.stem != "conv"
        options = {key: value for key, value in call.options.items() if key != "output_padding"}
        bound = CONVOLUTION_BOUND[dtype]
        allowed = bound * error_scale(x, weight, y.shape, transposed, **options)
        allowed_grads["input"] = bound * error_scale(gy, weight, x.shape, not transposed, **options)
    return allowed, allowed_grads


def _term_sizes(call, gy):
    """Where no coefficient is negative, the operator itself sums the magnitudes of its terms."""
    if call.stem not in SELECTING:
        sizes = {key: np.abs(array) for key, array in call.inputs.items() if key != "offset"}
        call = call.having(**sizes)
    y, grads = gradients(call, Device.named("cpu"), np.abs(gy))
    if "offset" in grads:
        grads["offset"] = _slope_terms(call, gy)
    return y, grads


def _slope_terms(call, gy):
    """A slope weighs each pixel by 1 along its axis, where a builder's sample has at least 0.09."""
    offset = call.inputs["offset"]
    mask = call.inputs.get("mask", np.ones_like(offset[:, :: call.rank]))
    masked = replace(call, inputs=call.inputs | {"mask": mask})
    samples = gradients(masked, Device.named("cpu"), np.abs(gy))[1]["mask"]
    return np.repeat(samples * mask / 0.09, call.rank, axis=1)
