"""Normalisations of seeded random arrays."""

import numpy as np

from tests.operators.calls import Call


def _call(name, shape, parameters, weight=True, bias=True, running=False, seed=0, **options):
    rng = np.random.default_rng(seed)
    inputs, constants = {"input": 1.5 * rng.standard_normal(shape) + 0.5}, {}
    if weight:
        inputs["weight"] = rng.uniform(0.5, 1.5, parameters) * rng.choice([-1, 1], parameters)
    if bias:
        inputs["bias"] = rng.standard_normal(parameters)
    if running:
        constants["running_mean"] = rng.standard_normal(parameters)
        constants["running_var"] = rng.uniform(0.5, 2, parameters)
    elif name == "batch_norm":
        options |= {"running_mean": None, "running_var": None}
    return Call(name, inputs, options, constants)


def batch_norm(shape, training=True, **options):
    options = {"running": not training} | options
    return _call("batch_norm", shape, shape[1], training=training, **options)


def instance_norm(shape, **options):
    return _call("instance_norm", shape, shape[1], **options)


def group_norm(shape, groups, **options):
    return _call("group_norm", shape, shape[1], num_groups=groups, **options)


def layer_norm(shape, axes=1, **options):
    return _call("layer_norm", shape, shape[-axes:], normalized_shape=shape[-axes:], **options)


def each_kind(shape, groups, **options):
    """Give a call of each operator, and one with frozen statistics."""
    return [
        batch_norm(shape, **options),
        batch_norm(shape, training=False, **options).labelled("frozen"),
        instance_norm(shape, **options),
        group_norm(shape, groups, **options),
        layer_norm(shape, **options),
    ]
