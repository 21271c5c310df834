"""What each mode times, written once for every library that has derivatives."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from benchmarks.contenders import Step
from benchmarks.workloads import Workload
from benchmarks.workloads.operands import operands, upstream


class Autograd(Protocol):
    """The little that the modes need of a library."""

    def put(self, array: np.ndarray, name: str) -> Any:
        """Make the library's own array of the operand `name`."""

    def track(self, array: Any) -> Any:
        """Make a leaf that needs a gradient."""

    def grad(self, y: Any, inputs: list[Any], gy: Any, *, graph: bool) -> Sequence[Any]:
        """Differentiate `y`, recording the derivative's own graph if asked."""


def make_step(library: Autograd, op: Callable[..., Any], workload: Workload, mode: str) -> Step:
    """Give the call that runs `op` on the workload's arrays in one mode."""
    arrays = {name: library.put(array, name) for name, array in operands(workload).items()}
    arguments = arrays | workload.params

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
