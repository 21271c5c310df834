"""Joining arrays."""

from collections.abc import Sequence
from typing import Any

from cupyops.autograd import FunctionNode, Gradients, Variable, call, call_all, routines, unwrap
from cupyops.autograd.shapes import Reshape, cast, check_axes
from cupyops.core.arguments import Int, integer
from cupyops.core.arrays import Array, namespace, type_name
from cupyops.core.roles import ANY_DATA, roles
from cupyops.functions.operators import operator
from cupyops.functions.signatures import Plain, V

_LISTED = roles(inputs=ANY_DATA._replace(listed=True))


class Concatenate(FunctionNode):
    """The inputs, one after another along an axis."""

    def __init__(self, axis: int) -> None:
        self.axis = axis

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Keep nothing."""
        return (routines.join(inputs, self.axis),)

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Cut the gradient up."""
        lengths = [x.shape[self.axis] for x in self._records]
        pieces = call_all(Split(self.axis, lengths, targets), gys[0])
        return [cast(pieces[i], self._records[i].dtype) for i in targets]


class Split(FunctionNode):
    """The input in pieces of the given lengths along an axis. Those not `wanted` are None."""

    def __init__(self, axis: int, lengths: Sequence[int], wanted: Sequence[int]) -> None:
        self.axis, self.lengths, self.wanted = axis, lengths, wanted

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Keep nothing."""
        return tuple(routines.cut(inputs[0], self.axis, self.lengths, self.wanted))

    def backward(self, targets: tuple[int, ...], gys: tuple[Any, ...]) -> Gradients:
        """Join the gradients, with zeros for the pieces that were not used."""
        used = next(gy for gy in gys if gy is not None)
        xp, before, after = (
            namespace(used.array),
            used.shape[: self.axis],
            used.shape[self.axis + 1 :],
        )
        pieces = [
            xp.broadcast_to(xp.zeros((), used.dtype), (*before, length, *after))
            if gy is None
            else gy
            for gy, length in zip(gys, self.lengths, strict=True)
        ]
        return (call(Concatenate(self.axis), *pieces),)


@operator(_LISTED)
def concatenate(inputs: Sequence[V | Plain], axis: Int = 0) -> V:
    """Join arrays or Variables along an axis. Their other axes must match.

    The result keeps the inputs' order in memory, such as channels-last.

    Examples
    --------
    >>> cupyops.concatenate([np.zeros((1, 2)), np.ones((1, 1))], axis=1)
    array([[0., 0., 1.]])
    """
    check_inputs("concatenate", inputs)
    arrays = unwrap("concatenate", **{f"inputs[{i}]": x for i, x in enumerate(inputs)})
    y: V = call(Concatenate(joined_axis(arrays, axis)), *inputs)
    return y


@operator(_LISTED)
def stack(inputs: Sequence[V | Plain], axis: Int = 0) -> V:
    """Join arrays or Variables of one shape along a new axis, which is `axis` of the result.

    Examples
    --------
    >>> cupyops.stack([np.zeros(2), np.ones(2)], axis=1)
    array([[0., 1.],
           [0., 1.]])
    """
    check_inputs("stack", inputs)
    first, *others = unwrap("stack", **{f"inputs[{i}]": x for i, x in enumerate(inputs)})
    for i, array in enumerate(others, start=1):
        if array.shape != first.shape:
            raise ValueError(
                f"stack: expected inputs[{i}] to have the shape of inputs[0], {first.shape}, "
                f"got {array.shape}"
            )
    (along,) = check_axes("stack", "axis", integer("stack", "axis", axis), first.ndim + 1)
    layer = (*first.shape[:along], 1, *first.shape[along:])
    y: V = call(Concatenate(along), *[call(Reshape(layer), x) for x in inputs])
    return y


def check_inputs(function: str, inputs: object) -> None:
    """Raise unless there is a list of something to join."""
    if not isinstance(inputs, tuple | list):
        raise TypeError(
            f"{function}: expected inputs to be a list or tuple, got {type_name(inputs)}"
        )
    if not inputs:
        raise ValueError(f"{function}: expected inputs to hold at least one array, got none")


def joined_axis(arrays: Sequence[Array], axis: object) -> int:
    """Count the axis from the front, or raise unless the arrays' other axes match."""
    first = arrays[0].shape
    (along,) = check_axes("concatenate", "axis", integer("concatenate", "axis", axis), len(first))
    for i, array in enumerate(arrays):
        shape = array.shape
        if len(shape) != len(first) or shape != (*first[:along], shape[along], *first[along + 1 :]):
            raise ValueError(
                f"concatenate: expected inputs[{i}] to have the shape of inputs[0], {first}, "
                f"except along axis {axis}, got {shape}"
            )
    return along
