"""The normalisations, in plain NumPy. They leave the running statistics alone."""

import numpy as np


def _standard(x, axes, eps):
    if x.size == 0:
        return x
    deviations = x - x.mean(axes, keepdims=True)
    deviations -= deviations.mean(axes, keepdims=True)  # what rounding the mean left behind
    return deviations / np.sqrt(np.mean(deviations**2, axes, keepdims=True) + eps)


def _per_channel(values, x):
    return values.astype(np.float64).reshape(-1, *[1] * (x.ndim - 2))


def _affine(z, weight, bias):
    z = z if weight is None else z * _per_channel(weight, z)
    return z if bias is None else z + _per_channel(bias, z)


def batch_norm(
    input, running_mean, running_var, weight=None, bias=None, training=False, momentum=0.1, eps=1e-5
):
    if training:
        return _affine(_standard(input, (0, *range(2, input.ndim)), eps), weight, bias)
    mean, variance = _per_channel(running_mean, input), _per_channel(running_var, input)
    return _affine((input - mean) / np.sqrt(variance + eps), weight, bias)


def instance_norm(
    input,
    running_mean=None,
    running_var=None,
    weight=None,
    bias=None,
    use_input_stats=True,
    momentum=0.1,
    eps=1e-5,
):
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, eps=eps)
    return _affine(_standard(input, tuple(range(2, input.ndim)), eps), weight, bias)


def group_norm(input, num_groups, weight=None, bias=None, eps=1e-5):
    groups = np.split(input, num_groups, axis=1)
    z = np.concatenate([_standard(x, tuple(range(1, x.ndim)), eps) for x in groups], axis=1)
    return _affine(z, weight, bias)


def layer_norm(input, normalized_shape, weight=None, bias=None, eps=1e-5):
    z = _standard(input, tuple(range(-np.size(normalized_shape), 0)), eps)
    return z * (1 if weight is None else weight) + (0 if bias is None else bias)


def running_statistics(input, pooled, running_mean, running_var, momentum):
    """Give the running statistics after a training step."""
    axes = (*[0] * pooled, *range(2, input.ndim))
    found = input.mean(axes, keepdims=True), input.var(axes, ddof=1, keepdims=True)
    pairs = zip((running_mean, running_var), found, strict=True)
    return [(1 - momentum) * old + momentum * new.mean(0).ravel() for old, new in pairs]
