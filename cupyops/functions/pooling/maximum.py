"""Max pooling, over sliding and adaptive windows."""

from __future__ import annotations

from cupyops.autograd import Variable, call, call_all
from cupyops.core.arguments import Padding, Size, flag
from cupyops.core.arrays import converted
from cupyops.core.dtypes import INT64
from cupyops.functions.operands import checked_arrays, is_recorded
from cupyops.functions.operators import operator
from cupyops.functions.pooling.checks import Describe, adaptive_window, pooling_window
from cupyops.functions.pooling.primitives import MaxPool, MaxPoolArgmax, MaxPoolIndices
from cupyops.functions.signatures import (
    Indices,
    OutputSize,
    Plain,
    V,
    typed_as_adaptive_max_pool,
    typed_as_max_pool,
)


@typed_as_max_pool
@operator(MaxPool.operands)
def max_pool1d(
    input: V | Plain,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> V | tuple[V, Indices]:
    """Take the maximum of each window of signals.

    ``(..., L)`` becomes ``(..., L_out)``.
    The arguments are those of `max_pool2d`.

    Examples
    --------
    >>> cupyops.max_pool1d(np.array([1, 9, 2, 3]), 2, stride=1)
    array([9, 9, 3])
    """
    sizes = kernel_size, stride, padding, dilation, ceil_mode
    return _max_pool("max_pool1d", 1, input, return_indices, pooling_window, *sizes)


@typed_as_max_pool
@operator(MaxPool.operands)
def max_pool2d(
    input: V | Plain,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> V | tuple[V, Indices]:
    """Take the maximum of each window of images.

    The first maximum wins a tie and alone gets the gradient. NaN wins over numbers, and padding
    never wins. A window that touches no input gives -inf (an integer dtype's minimum), index -1.

    Parameters
    ----------
    input : array or Variable, shape (..., H, W)
        Floating-point, integer or bool, with any number of leading axes.
    kernel_size : int or sequence of int
        The window's size: one value, or one per spatial axis.
    stride : int or sequence of int, optional
        The step between windows. The default is `kernel_size`.
    padding : int, sequence of int or of (before, after), "valid" or "same"
        Less than the dilated window's size. "same" gives ``ceil(n / stride)`` outputs.
    dilation : int or sequence of int
        The step between the cells of a window.
    ceil_mode : bool
        Round the output's size up, so that a last, partial window counts if it starts before the
        input's end.
    return_indices : bool
        Also return where each maximum is.

    Returns
    -------
    output : array or Variable, shape (..., H_out, W_out)
        An axis of size ``n`` becomes
        ``(n + before + after - dilation * (kernel_size - 1) - 1) // stride + 1``.
    indices : int64 array, shape (..., H_out, W_out)
        With `return_indices`: flat positions ``y * W + x``, as `max_unpool2d` takes them.

    Examples
    --------
    >>> x = np.array([[1.0, 2.0, 5.0, 0.0], [4.0, 3.0, 1.0, 5.0]])
    >>> cupyops.max_pool2d(x, 2, return_indices=True)
    (array([[4., 5.]]), array([[4, 2]]))
    """
    sizes = kernel_size, stride, padding, dilation, ceil_mode
    return _max_pool("max_pool2d", 2, input, return_indices, pooling_window, *sizes)


@typed_as_max_pool
@operator(MaxPool.operands)
def max_pool3d(
    input: V | Plain,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> V | tuple[V, Indices]:
    """Take the maximum of each window of volumes.

    ``(..., D, H, W)`` becomes ``(..., D_out, H_out, W_out)``.
    The arguments are those of `max_pool2d`.

    Examples
    --------
    >>> cupyops.max_pool3d(np.zeros((3, 8, 9, 9)), (1, 3, 3), (1, 2, 2), "same").shape
    (3, 8, 5, 5)
    """
    sizes = kernel_size, stride, padding, dilation, ceil_mode
    return _max_pool("max_pool3d", 3, input, return_indices, pooling_window, *sizes)


@typed_as_adaptive_max_pool
@operator(MaxPool.operands)
def adaptive_max_pool1d(
    input: V | Plain, output_size: OutputSize, return_indices: bool = False
) -> V | tuple[V, Indices]:
    """Max-pool signals to a given size.

    ``(..., L)`` becomes ``(..., *output_size)``.
    The arguments are those of `adaptive_max_pool2d`.

    Examples
    --------
    >>> cupyops.adaptive_max_pool1d(np.array([1, 4, 5, 2, 3]), 2)
    array([5, 5])
    """
    return _max_pool("adaptive_max_pool1d", 1, input, return_indices, adaptive_window, output_size)


@typed_as_adaptive_max_pool
@operator(MaxPool.operands)
def adaptive_max_pool2d(
    input: V | Plain, output_size: OutputSize, return_indices: bool = False
) -> V | tuple[V, Indices]:
    """Max-pool images to a given size.

    Of ``m`` outputs over ``n`` inputs, output ``i`` covers ``floor(i n / m)`` up to
    ``ceil((i + 1) n / m)``. Ties and NaN are treated as in `max_pool2d`.

    Parameters
    ----------
    input : array or Variable, shape (..., H, W)
        Floating-point, integer or bool, with any number of leading axes.
    output_size : int or sequence of int or None
        ``(H_out, W_out)``, or one value for both. None keeps that axis's size.
    return_indices : bool
        Also return where each maximum is.

    Returns
    -------
    output : array or Variable, shape (..., H_out, W_out)
    indices : int64 array, shape (..., H_out, W_out)
        With `return_indices`: flat positions ``y * W + x``.

    Examples
    --------
    >>> cupyops.adaptive_max_pool2d(np.arange(6).reshape(2, 3), (None, 1))
    array([[2],
           [5]])
    """
    return _max_pool("adaptive_max_pool2d", 2, input, return_indices, adaptive_window, output_size)


@typed_as_adaptive_max_pool
@operator(MaxPool.operands)
def adaptive_max_pool3d(
    input: V | Plain, output_size: OutputSize, return_indices: bool = False
) -> V | tuple[V, Indices]:
    """Max-pool volumes to a given size.

    ``(..., D, H, W)`` becomes ``(..., *output_size)``.
    The arguments are those of `adaptive_max_pool2d`.

    Examples
    --------
    >>> cupyops.adaptive_max_pool3d(np.zeros((3, 5, 6, 7)), 2).shape
    (3, 2, 2, 2)
    """
    return _max_pool("adaptive_max_pool3d", 3, input, return_indices, adaptive_window, output_size)


def _max_pool(
    function: str, rank: int, input: V | Plain, indexed: object, describe: Describe, *sizes: object
) -> V | tuple[V, Indices]:
    (x,) = checked_arrays(function, MaxPool.operands, input)
    window = describe(function, rank, x.shape, *sizes)
    y: V
    if not flag(function, "return_indices", indexed):
        y = call(MaxPoolArgmax(window) if is_recorded(input) else MaxPool(window), input)
        return y
    y, argmax = call_all((MaxPoolArgmax if is_recorded(input) else MaxPoolIndices)(window), input)
    indices = argmax.array if isinstance(argmax, Variable) else argmax
    # The caller may write to its indices, so the graph does not share them.
    return y, converted(indices, INT64, is_recorded(input))
