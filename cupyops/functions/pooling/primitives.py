"""Gathering and scattering through fixed indices: each is the other's derivative."""

from cupyops.autograd import FunctionNode, Gradients, Variable, call
from cupyops.backends import Selection, backend_for
from cupyops.core.arrays import Array


class Selecting(FunctionNode):
    """A node whose output is some of its input's elements. `forward` records which."""

    selection: Selection

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Send each gradient to the element that was selected."""
        return (call(ScatterAdd(self.selection), gys[0]),)


class Placing(FunctionNode):
    """A node that puts its input's elements into zeros. `forward` records where."""

    selection: Selection

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Fetch each gradient from where the element went."""
        return (call(Gather(self.selection), gys[0]),)


class Gather(Selecting):
    """The selected elements."""

    def __init__(self, selection: Selection) -> None:
        self.selection = selection

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Keep only the selection."""
        return (backend_for(inputs[0]).gather(inputs[0], self.selection),)


class ScatterAdd(Placing):
    """The transpose of `Gather`."""

    def __init__(self, selection: Selection) -> None:
        self.selection = selection

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Keep only the selection."""
        return (backend_for(inputs[0]).scatter_add(inputs[0], self.selection),)
