"""A normalisation in elementwise Variables, whose derivatives owe nothing to its kernels."""

import numpy as np

import cupyops
from tests.devices import Device
from tests.operators.checks import derivative_values


class Composed:
    """Stands for a `Call`, in float64 on the CPU."""

    def __init__(self, call):
        self.call = call.astype(np.float64)
        self.inputs, self.put = self.call.inputs, self.call.put

    def __call__(self, arrays):
        x, options, name = arrays["input"], self.call.options, self.call.name
        shape, eps = x.shape, options.get("eps", 1e-5)
        spread = (-1, *[1] * (x.ndim - 2))
        if not options.get("training", options.get("use_input_stats", True)):
            mean, variance = (arrays[f"running_{key}"].reshape(spread) for key in ("mean", "var"))
            z = (x - mean) / np.sqrt(variance + eps)
        else:
            axes = (*[0] * (name == "batch_norm"), *range(2, x.ndim))
            if name == "group_norm":
                x, axes = x.reshape(shape[0], options["num_groups"], -1), 2
            elif name == "layer_norm":
                spread = options["normalized_shape"]
                axes = tuple(range(-len(spread), 0))
            d = x - x.array.mean(axes, keepdims=True)  # a constant, which keeps the digits
            d = d - d.mean(axes, keepdims=True)
            z = (d / cupyops.sqrt((d * d).mean(axes, keepdims=True) + eps)).reshape(shape)
        if "weight" in arrays:
            z = z * arrays["weight"].reshape(spread)
        return (z + arrays["bias"].reshape(spread) if "bias" in arrays else z,)


def exact_derivative(call, operands, order):
    """Give what `derivative_values` should, for the same operands and cotangents."""
    exact = {key: array.astype(np.float64) for key, array in operands.items()}
    return derivative_values(Composed(call), Device.named("cpu"), order, exact)[0]
