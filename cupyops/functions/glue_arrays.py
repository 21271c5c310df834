"""Joining, broadcasting and summing arrays, and the fully connected layer."""

import itertools
from collections.abc import Sequence

from cupyops.autograd import FunctionNode, Gradients, Operand, Variable, call, reductions, unwrap
from cupyops.autograd.matmul import multiply_rows
from cupyops.autograd.shapes import astype, cast, check_axes, check_integers
from cupyops.core.arguments import Int, Size, check_result_size, flag, integer
from cupyops.core.arrays import Array, namespace, native_dtype, type_name
from cupyops.core.dtypes import check_floats
from cupyops.functions.signatures import Plain, V


class Concatenate(FunctionNode):
    """The inputs, one after another along an axis."""

    def __init__(self, axis: int) -> None:
        self.axis = axis

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Keep nothing."""
        return (namespace(inputs[0]).concatenate(inputs, axis=self.axis),)

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Cut the gradient up."""
        edges = [0, *itertools.accumulate(x.shape[self.axis] for x in self.inputs)]
        leading = (slice(None),) * self.axis
        return [
            cast(gys[0][(*leading, slice(edges[i], edges[i + 1]))], self.inputs[i].dtype)
            for i in targets
        ]


def concatenate(inputs: Sequence[V | Plain], axis: Int = 0) -> V:
    """Join arrays or Variables along an axis. Their other axes must match.

    Examples
    --------
    >>> cupyops.concatenate([np.zeros((1, 2)), np.ones((1, 1))], axis=1)
    array([[0., 0., 1.]])
    """
    if not isinstance(inputs, tuple | list):
        raise TypeError(
            f"concatenate: expected inputs to be a list or tuple, got {type_name(inputs)}"
        )
    if not inputs:
        raise ValueError("concatenate: expected inputs to hold at least one array, got none")
    arrays = unwrap("concatenate", **{f"inputs[{i}]": x for i, x in enumerate(inputs)})
    first = arrays[0].shape
    (along,) = check_axes("concatenate", "axis", integer("concatenate", "axis", axis), len(first))
    for i, array in enumerate(arrays):
        shape = array.shape
        if len(shape) != len(first) or shape != (*first[:along], shape[along], *first[along + 1 :]):
            raise ValueError(
                f"concatenate: expected inputs[{i}] to have the shape of inputs[0], {first}, "
                f"except along axis {axis}, got {shape}"
            )
    y: V = call(Concatenate(along), *inputs)
    return y


def broadcast_to(input: Operand, shape: Size) -> Operand:
    """Repeat the input to fill a shape, by NumPy's rules. The result is a copy, not a view.

    Examples
    --------
    >>> cupyops.broadcast_to(np.array([1.0, 2.0]), (2, 2))
    array([[1., 2.],
           [1., 2.]])
    """
    (x,) = unwrap("broadcast_to", input=input)
    sizes = check_integers("broadcast_to", "shape", shape)
    pairs = zip(reversed(x.shape), reversed(sizes), strict=False)
    if len(sizes) < x.ndim or min(sizes, default=0) < 0 or any(n not in (1, m) for n, m in pairs):
        raise ValueError(
            f"broadcast_to: expected shape to be one that {x.shape} broadcasts to, got {shape}"
        )
    check_result_size("broadcast_to", sizes)
    view: Operand = call(reductions.Broadcast(sizes), input)
    return astype(view, native_dtype(x))


def sum(input: Operand, axis: Size | None = None, keepdims: bool = False) -> Operand:
    """Add up the elements along some axes, or all. Long sums lose no precision.

    Examples
    --------
    >>> cupyops.sum(np.ones((2, 3)), axis=1)
    array([3., 3.])
    """
    unwrap("sum", input=input)
    return reductions.total(input, axis, flag("sum", "keepdims", keepdims))


def mean(input: Operand, axis: Size | None = None, keepdims: bool = False) -> Operand:
    """Average the elements along some axes, or all.

    Examples
    --------
    >>> cupyops.mean(np.array([[1.0, 2.0]]), axis=1, keepdims=True)
    array([[1.5]])
    """
    unwrap("mean", input=input)
    return reductions.mean(input, axis, flag("mean", "keepdims", keepdims))


def linear(input: V | Plain, weight: V | Plain, bias: V | Plain | None = None) -> V:
    """Give ``input @ weight.T + bias``.

    Parameters
    ----------
    input : array or Variable, shape (..., C)
    weight : array or Variable, shape (M, C)
    bias : array or Variable, shape (M,), optional

    Returns
    -------
    array or Variable, shape (..., M)

    Examples
    --------
    >>> cupyops.linear(np.ones((1, 3)), np.ones((2, 3)), np.array([0.0, 1.0]))
    array([[3., 4.]])
    """
    operands = {"input": input, "weight": weight} | ({} if bias is None else {"bias": bias})
    arrays = unwrap("linear", **operands)
    check_floats("linear", **dict(zip(operands, arrays, strict=True)))
    x, w = arrays[:2]
    if w.ndim != 2:
        raise ValueError(f"linear: expected weight to have shape (M, C), got {w.shape}")
    if x.shape[-1:] != w.shape[1:]:
        raise ValueError(
            f"linear: expected input to have shape (..., {w.shape[1]}) for weight {w.shape}, "
            f"got {x.shape}"
        )
    if bias is not None and arrays[2].shape != w.shape[:1]:
        raise ValueError(
            f"linear: expected bias to have shape {w.shape[:1]} for weight {w.shape}, "
            f"got {arrays[2].shape}"
        )
    y: V = multiply_rows(input, weight.T, bias)
    return y
