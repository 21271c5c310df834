"""Choosing each element from one of two operands, by a mask or by size."""

from typing import Any

import numpy as np

from cupyops.autograd import routines
from cupyops.autograd.arithmetic import SCALARS, Binary, check_broadcast, constant
from cupyops.autograd.node import FunctionNode, Gradients, call
from cupyops.autograd.shapes import quietly
from cupyops.autograd.variable import Variable, check_real, unwrap
from cupyops.core.arrays import Array, namespace, on_device


class Where(Binary):
    """``a`` where a mask is true, and ``b`` elsewhere."""

    def __init__(self, mask: Array) -> None:
        self.mask = mask

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Keep only the mask."""
        a, b = inputs
        xp = namespace(a)
        return (routines.in_order(lambda a, b, mask: xp.where(mask, a, b), a, b, self.mask),)

    def partial(self, index: int, gy: Variable) -> Variable:
        """Give the operand that was passed over a zero, even if the gradient is not finite."""
        zero = constant(0, gy)
        return Where(self.mask).apply((zero, gy) if index else (gy, zero))[0]


class Extreme(Binary):
    """The larger or the smaller of two operands. At a tie, the first has `share` of the slope."""

    def __init__(self, *, larger: bool, share: float) -> None:
        self.larger, self.share = larger, share

    @quietly
    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Keep both operands."""
        self.retain_inputs((0, 1))
        xp = namespace(inputs[0])
        return (routines.in_order(xp.maximum if self.larger else xp.minimum, *inputs),)

    def partial(self, index: int, gy: Variable) -> Variable:
        """Stop the gradient where the operand lost. Nothing loses to a NaN, as in PyTorch."""
        own, other = (self.retained_input(i).array for i in (index, 1 - index))
        xp, share = namespace(own), 1 - self.share if index else self.share
        loses = xp.less if self.larger else xp.greater
        if share == 0:
            loses = xp.less_equal if self.larger else xp.greater_equal
        elif share != 1:
            gy = Where(routines.in_order(xp.equal, own, other)).apply((gy * share, gy))[0]
        return Where(routines.in_order(loses, own, other)).apply((constant(0, gy), gy))[0]


class Absolute(FunctionNode):
    """``abs(x)``."""

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Keep the input."""
        self.retain_inputs((0,))
        return (routines.in_order(abs, *inputs),)

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Multiply by the sign, which is 0 at 0."""
        x = self.retained_input(0).array
        return (gys[0] * routines.in_order(namespace(x).sign, x),)


def clip(x: Variable, low: object, high: object) -> Variable:
    """Clip as NumPy does. At a bound, the gradient goes to `x`."""
    y = x
    for name, bound in ("min", low), ("max", high):
        if bound is not None:
            operands = broadcasting("clip", **{"input": y, name: _reachable(bound, x.dtype, name)})
            y = call(Extreme(larger=name == "min", share=1), *operands)
    return x.astype(x.dtype) if y is x else y


def broadcasting(function: str, **operands: Any) -> list[Any]:
    """Check operands that must broadcast, and turn the scalars among them into arrays.

    The last two hold the values. A scalar there takes the other's dtype, unless its kind differs.
    """
    given = {name: x for name, x in operands.items() if not isinstance(x, SCALARS)}
    if not given:
        return [np.asarray(scalar) for scalar in operands.values()]
    arrays = unwrap(function, **given)
    shape = arrays[0].shape
    for name, array in zip(given, arrays, strict=True):
        check_real(function, name, array)
        shape = shape if shape == array.shape else check_broadcast(function, shape, array.shape)
    has_values = any(name in given for name in list(operands)[-2:])

    def as_array(scalar: Any) -> Array:
        with on_device(arrays[-1]):
            return (
                constant(scalar, arrays[-1])
                if has_values
                else namespace(arrays[-1]).full((), scalar)
            )

    return [x if name in given else as_array(x) for name, x in operands.items()]


def _reachable(bound: object, dtype: np.dtype[Any], name: str) -> object:
    """Bring in a bound that lies beyond all of a dtype's integers, and so clips none."""
    if dtype.kind not in "iu" or not isinstance(bound, int | np.integer):
        return bound
    limits = np.iinfo(dtype)
    return max(int(bound), limits.min) if name == "min" else min(int(bound), limits.max)
