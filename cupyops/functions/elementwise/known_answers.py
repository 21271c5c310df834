"""The self-check's cases of the activations and softmax."""

import math
from collections.abc import Iterator

import numpy as np

from cupyops.functions.known_answers import Case, data


def cases() -> Iterator[Case]:
    """Give one case or more for each operator that has kernels."""
    x = 8 * data(3, 37)
    x[np.isin(x, (-3, 0, 3, 6))] += 0.5  # off the kinks
    sigmoid, hardsigmoid = 1 / (1 + np.exp(-x)), np.clip(x / 6 + 0.5, 0, 1)
    answers = {
        "relu": np.maximum(x, 0),
        "relu6": np.clip(x, 0, 6),
        "leaky_relu": np.maximum(x, x / 100),
        "elu": np.where(x > 0, x, np.expm1(x)),
        "silu": x * sigmoid,
        "gelu": x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2,
        "hardswish": x * hardsigmoid,
        "hardsigmoid": hardsigmoid,
        "sigmoid": sigmoid,
        "tanh": np.tanh(x),
        "softplus": np.log1p(np.exp(x)),
        "exp": np.exp(x),
    }
    for name, y in answers.items():
        yield Case(name, y, input=x)
    for axis in (0, 1):
        probabilities = np.exp(x) / np.exp(x).sum(axis, keepdims=True)
        yield Case("softmax", probabilities, input=x, axis=axis)
        yield Case("log_softmax", np.log(probabilities), input=x, axis=axis)
