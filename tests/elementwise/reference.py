"""Activations, joining, broadcasting and reductions, by their formulas."""

import numpy as np


def relu(input):
    return np.maximum(input, 0)


def leaky_relu(input, negative_slope=0.01):
    return np.maximum(input, negative_slope * input)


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


def log_softmax(input, axis=-1):
    return input - np.log(np.exp(input).sum(axis, keepdims=True))


def concatenate(inputs, axis=0):
    return np.concatenate(inputs, axis)


def broadcast_to(input, shape):
    return np.broadcast_to(input, shape)


def sum(input, **options):
    return input.sum(**options)


def mean(input, **options):
    return input.mean(**options)
