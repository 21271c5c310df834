"""Max unpooling."""

from __future__ import annotations

from cupyops.autograd import call
from cupyops.core import geometry
from cupyops.core.arguments import (
    Padding,
    Size,
    cached,
    check_result_size,
    is_int,
    is_sequence,
    padding_pairs,
    sizes,
)
from cupyops.core.arrays import converted, native_dtype
from cupyops.core.geometry import Selection, Shape
from cupyops.core.window_arguments import spatial_shape
from cupyops.functions.operands import beside_constants, checked_arrays, is_recorded
from cupyops.functions.operators import operator
from cupyops.functions.pooling.checks import pooling_stride
from cupyops.functions.pooling.indices import IndexCheck
from cupyops.functions.pooling.primitives import Unpool
from cupyops.functions.signatures import Plain, V


@operator(Unpool.operands)
def max_unpool1d(
    input: V | Plain,
    indices: V | Plain,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    output_size: Size | None = None,
) -> V:
    """Put the maxima of pooled signals back where they were, among zeros.

    ``(..., L)`` becomes ``(..., L_out)``.
    The arguments are those of `max_unpool2d`.

    Examples
    --------
    >>> cupyops.max_unpool1d(np.array([9, 3]), np.array([1, 3]), 2)
    array([0, 9, 0, 3])
    """
    return _unpool("max_unpool1d", 1, input, indices, kernel_size, stride, padding, output_size)


@operator(Unpool.operands)
def max_unpool2d(
    input: V | Plain,
    indices: V | Plain,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    output_size: Size | None = None,
) -> V:
    """Put the maxima of pooled images back where they were, among zeros.

    Index -1 is skipped. Among equal indices the last value wins, and only it gets the gradient.

    Parameters
    ----------
    input : array or Variable, shape (..., H, W)
        Floating-point, integer or bool, with any number of leading axes.
    indices : integer array, shape (..., H, W)
        Flat positions ``y * W_out + x``, as `max_pool2d` returns them.
    kernel_size, stride, padding
        Those of the pooling, but not "same". They only set the default `output_size`.
    output_size : int or sequence of int, optional
        ``(H_out, W_out)``, or the result's whole shape. Any size that holds the indices will do.

    Returns
    -------
    array or Variable, shape (..., H_out, W_out)
        By default, an axis of size ``n`` becomes
        ``(n - 1) * stride + kernel_size - before - after``.

    Examples
    --------
    >>> x = np.array([[1.0, 2.0, 5.0, 0.0], [4.0, 3.0, 1.0, 2.0]])
    >>> y, indices = cupyops.max_pool2d(x, 2, return_indices=True)
    >>> cupyops.max_unpool2d(y, indices, 2)
    array([[0., 0., 5., 0.],
           [4., 0., 0., 0.]])
    """
    return _unpool("max_unpool2d", 2, input, indices, kernel_size, stride, padding, output_size)


@operator(Unpool.operands)
def max_unpool3d(
    input: V | Plain,
    indices: V | Plain,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    output_size: Size | None = None,
) -> V:
    """Put the maxima of pooled volumes back where they were, among zeros.

    ``(..., D, H, W)`` becomes ``(..., D_out, H_out, W_out)``.
    The arguments are those of `max_unpool2d`.

    Examples
    --------
    >>> x = np.ones((3, 5, 5, 5))
    >>> y, indices = cupyops.max_pool3d(x, 2, return_indices=True)
    >>> cupyops.max_unpool3d(y, indices, 2, output_size=x.shape).shape
    (3, 5, 5, 5)
    """
    return _unpool("max_unpool3d", 3, input, indices, kernel_size, stride, padding, output_size)


def _unpool(function: str, rank: int, input: V | Plain, indices: V | Plain, *sizes: object) -> V:
    x, given = checked_arrays(function, Unpool.operands, input, indices)
    shape = _unpooled_shape(function, rank, x.shape, *sizes)
    if given.shape != x.shape:
        raise ValueError(
            f"{function}: expected indices to have the input's shape {x.shape}, got {given.shape}"
        )
    # The caller may go on to change its indices, so the graph does not share them.
    kept = converted(given, native_dtype(given), copy=is_recorded(input))
    unpool = Unpool(Selection(shape, rank)).checked(IndexCheck(function))
    y: V = call(unpool, beside_constants(input, indices), kept)
    return y


@cached(trusted=3)
def _unpooled_shape(
    function: str,
    rank: int,
    shape: Shape,
    kernel_size: object,
    stride: object,
    padding: object,
    output_size: object,
) -> Shape:
    input, leading = spatial_shape(function, shape, rank), shape[:-rank]
    kernel = sizes(function, "kernel_size", kernel_size, rank)
    steps = sizes(function, "stride", pooling_stride(stride, kernel), rank)
    pairs = padding_pairs(function, padding, rank)
    if output_size is None:
        output = geometry.covered_shape(input, kernel, steps, pairs)
        if any(size < 1 for size in output):
            raise ValueError(
                f"{function}: expected padding that leaves some output, got {padding!r}, "
                f"which leaves spatial shape {output}"
            )
    else:
        if is_sequence(output_size) and len(output_size) > rank and all(map(is_int, output_size)):
            if tuple(output_size[:-rank]) != leading:
                raise ValueError(
                    f"{function}: expected output_size to be a spatial shape, alone or after the "
                    f"input's leading axes {leading}, got {output_size!r}"
                )
            output_size = output_size[-rank:]
        output = sizes(function, "output_size", output_size, rank)
    check_result_size(function, leading + output)
    return leading + output
