"""What each mode times, written once for every library that has derivatives."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from benchmarks.contenders import Step
from benchmarks.workloads import Workload
from benchmarks.workloads.network import Layer
from benchmarks.workloads.operands import operands, upstream

_TRAINED = ("weight", "bias")  # the other parameters are running statistics


class Autograd(Protocol):
    """The little that the modes need of a library."""

    def put(self, array: np.ndarray, name: str) -> Any:
        """Make the library's own array of the operand `name`."""

    def track(self, array: Any) -> Any:
        """Make a leaf that needs a gradient."""

    def grad(self, y: Any, inputs: list[Any], gy: Any, *, graph: bool) -> Sequence[Any]:
        """Differentiate `y`, recording the derivative's own graph if asked."""

    def constant(self, weight: Any) -> Any:
        """Prepare the weight of a convolution or a linear layer for inference."""

    def bind(self, layer: Layer, parameters: dict[str, Any]) -> Callable[..., Any]:
        """Give the function that computes one layer of a network from the values that it reads."""


def function_for(functions: ModuleType, workload: Workload) -> Callable[..., Any]:
    """Find a workload's operator among a library's functions."""

    def affine_warp(input: Any, theta: Any, align_corners: bool, **options: Any) -> Any:
        grid = functions.affine_grid(theta, input.shape, align_corners=align_corners)
        return functions.grid_sample(input, grid, align_corners=align_corners, **options)

    return affine_warp if workload.affine else getattr(functions, workload.op)


def make_step(library: Autograd, op: Callable[..., Any], workload: Workload, mode: str) -> Step:
    """Give the call that runs `op` on the workload's arrays in one mode."""
    arrays = {name: library.put(array, name) for name, array in operands(workload).items()}
    arguments = arrays | workload.params
    if mode == "forward" and workload.weight and workload.memory_format == "channels_last":
        arguments["weight"] = library.constant(arrays["weight"])

    def forward() -> list[Any]:
        return [op(**arguments)]

    if mode == "forward":
        return forward

    gy = library.put(upstream(workload, tuple(op(**arguments).shape)), "upstream")
    leaves = {
        name: library.track(arrays[name]) for name in workload.differentiable if name in arrays
    }
    arguments |= leaves
    x, *others = leaves.values()
    tracked_gy = library.track(gy)

    def train() -> list[Any]:
        y = op(**arguments)
        return [y, *library.grad(y, [x, *others], gy, graph=False)]

    def penalty() -> list[Any]:
        y = op(**arguments)
        (gx,) = library.grad(y, [x], tracked_gy, graph=True)
        return [y, gx, *library.grad((gx * gx).sum(), [*others, tracked_gy], None, graph=False)]

    return train if mode == "train" else penalty


def make_network_step(library: Autograd, workload: Workload, mode: str) -> Step:
    """Give the call that runs a whole network in one mode.

    Train gives every parameter's gradient of ``mean(y²)``. Penalty adds ``sum(gx²)`` to that loss,
    where ``gx`` is the input's gradient of ``sum(y)``.
    """
    network, calls, leaves = workload.network(), [], []
    for layer, arrays in network.draw():
        parameters = {
            name: library.put(array.astype(workload.dtype, copy=False), name)
            for name, array in arrays.items()
        }
        if mode != "forward":
            trained = {k: library.track(v) for k, v in parameters.items() if k in _TRAINED}
            parameters |= trained
            leaves += trained.values()
        elif layer.is_product:
            parameters["weight"] = library.constant(parameters["weight"])
        calls.append(library.bind(layer, parameters))
    run, x = network.chain(calls), library.put(operands(workload)["input"], "input")
    tracked_x = library.track(x)

    def forward() -> list[Any]:
        return [run(x)]

    def train() -> list[Any]:
        y = run(x)
        return [y, *library.grad((y * y).mean(), leaves, None, graph=False)]

    def penalty() -> list[Any]:
        y = run(tracked_x)
        (gx,) = library.grad(y.sum(), [tracked_x], None, graph=True)
        loss = (y * y).mean() + (gx * gx).sum()
        return [y, gx, *library.grad(loss, leaves, None, graph=False)]

    return {"forward": forward, "train": train, "penalty": penalty}[mode]
