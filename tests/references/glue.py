"""The functions that join operators into a network."""

import decimal
from decimal import Decimal

import numpy as np

GLUE = {
    "relu": lambda input: np.maximum(input, 0),
    "leaky_relu": lambda input, negative_slope=0.01: np.maximum(input, negative_slope * input),
    "sigmoid": lambda input: 1 / (1 + np.exp(-input)),
    "tanh": lambda input: np.tanh(input),
    "softplus": lambda input: np.log(1 + np.exp(input)),
    "exp": lambda input: np.exp(input),
    "log": lambda input: np.log(input),
    "sqrt": lambda input: np.sqrt(input),
    "log_softmax": lambda input, axis=-1: input - np.log(np.exp(input).sum(axis, keepdims=True)),
    "concatenate": lambda inputs, axis=0: np.concatenate(inputs, axis),
    "broadcast_to": lambda input, shape: np.broadcast_to(input, shape),
    "linear": lambda input, weight, bias=0: input @ weight.T + bias,
    "sum": lambda input, **options: input.sum(**options),
    "mean": lambda input, **options: input.mean(**options),
}

# The same functions of Decimals.
EXACT = {
    "sigmoid": lambda x: 1 / (1 + (-x).exp()),
    "tanh": lambda x: 1 - 2 / (1 + (2 * x).exp()),
    "softplus": lambda x: (1 + x.exp()).ln(),
    "exp": Decimal.exp,
    "log": Decimal.ln,
    "sqrt": Decimal.sqrt,
}


def exact_derivative(function, point, positions):
    """Differentiate a function of Decimals once in the argument at each of `positions`.

    These are central differences, with digits enough for any tail that float64 can hold.
    """

    def difference(point, positions):
        if not positions:
            return function(*point)
        position, *rest = positions
        above, below = list(point), list(point)
        above[position] += step
        below[position] -= step
        return (difference(above, rest) - difference(below, rest)) / (2 * step)

    with decimal.localcontext(prec=420):
        step = Decimal("1e-20")
        return float(difference([Decimal(float(x)) for x in point], positions))
