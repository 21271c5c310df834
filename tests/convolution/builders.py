"""Convolutions of seeded random arrays, whose outputs are of order one."""

import math
from dataclasses import replace

from tests.operators.calls import Call
from tests.operators.seeded import normal


def conv(shape, filters, kernel, bias=True, seed=0, **options):
    weight_shape = (filters, shape[1] // options.get("groups", 1), *kernel)
    inputs = layer(shape, weight_shape, filters if bias else 0, seed)
    return Call(f"conv{len(kernel)}d", inputs, options)


def conv_transpose(shape, filters, kernel, bias=True, seed=0, **options):
    weight_shape = (shape[1], filters // options.get("groups", 1), *kernel)
    inputs = layer(shape, weight_shape, filters if bias else 0, seed)
    return Call(f"conv_transpose{len(kernel)}d", inputs, options)


def layer(shape, weight_shape, biases, seed):
    weight = normal(*weight_shape, seed=seed + 1) / math.sqrt(math.prod(weight_shape[1:]))
    inputs = {"input": normal(*shape, seed=seed), "weight": weight}
    return inputs | {"bias": normal(biases, seed=seed + 2)} if biases else inputs


def with_epilogue(call, activation, residual=True):
    inputs = {"residual": normal(*call.expected()[0].shape, seed=3)} if residual else {}
    return replace(call, inputs=call.inputs | inputs).having(activation=activation)
