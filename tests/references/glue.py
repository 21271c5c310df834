"""The functions that join operators into a network."""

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
