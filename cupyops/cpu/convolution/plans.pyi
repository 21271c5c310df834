"""What every method offers. The methods' own stubs subclass these."""

from collections.abc import Hashable
from typing import Any

from cupyops.core.activations import Activation
from cupyops.core.arrays import Array
from cupyops.cpu.convolution.correlation import Layouts

class Plan:
    """One method's way through one geometry. It takes dense arrays, and keeps none."""

    layouts: Layouts
    form: Hashable  # Plans with equal forms can read each other's packing of the same weights.

    def pack(self, w: Array, /) -> Any:
        """Give the weights in the form that this plan reads, which may share memory with `w`."""

    def run(
        self,
        x: Array,
        packed: Any,
        bias: Array | None,
        residual: Array | None,
        activation: Activation,
        y: Array,
        /,
    ) -> object:
        """Fill `y`. The packed weights are only read, so they may serve any number of calls."""

class ExactPlan(Plan):
    """A plan that sums each window directly."""

    def weight_grad(self, x: Array, gy: Array, gw: Array, /) -> None:
        """Fill `gw`."""
