"""Activations, joining, broadcasting and reductions, by their formulas."""

import math

import numpy as np


def relu(input):
    return np.maximum(input, 0)


def leaky_relu(input, negative_slope=0.01):
    return np.maximum(input, negative_slope * input)


def relu6(input):
    return np.minimum(np.maximum(input, 0), 6)


def elu(input, alpha=1.0):
    return np.where(input > 0, input, alpha * np.expm1(np.minimum(input, 0)))


def silu(input):
    return input * sigmoid(input)


def gelu(input, approximate="none"):
    if approximate == "tanh":
        return input * (1 + np.tanh(np.sqrt(2 / np.pi) * (input + 0.044715 * input**3))) / 2
    return input * np.vectorize(math.erfc, [float])(-input / np.sqrt(2)) / 2


def hardsigmoid(input):
    return relu6(input + 3) / 6


def hardswish(input):
    return input * hardsigmoid(input)


def sigmoid(input):
    return 1 / (1 + np.exp(-input))


def tanh(input):
    return np.tanh(input)


def softplus(input):
    return np.log(1 + np.exp(input))


def exp(input):
    return np.exp(input)


def log(input):
    return np.log(input)


def sqrt(input):
    return np.sqrt(input)


def sin(input):
    return np.sin(input)


def cos(input):
    return np.cos(input)


def where(condition, x, y):
    return np.where(condition, x, y)


def maximum(x, y):
    return np.where((x > y) | (x != x), x, y)


def minimum(x, y):
    return np.where((x < y) | (x != x), x, y)


def softmax(input, axis=-1):
    return np.exp(input) / np.exp(input).sum(axis, keepdims=True)


def log_softmax(input, axis=-1):
    return input - np.log(np.exp(input).sum(axis, keepdims=True))


def concatenate(inputs, axis=0):
    return np.concatenate(inputs, axis)


def stack(inputs, axis=0):
    return np.stack(inputs, axis)


def broadcast_to(input, shape):
    return np.broadcast_to(input, shape)


def sum(input, **options):
    return input.sum(**options)


def mean(input, **options):
    return input.mean(**options)
