"""Average pooling, over sliding and adaptive windows."""

from __future__ import annotations

from cupyops.autograd import call
from cupyops.core.arguments import Int, Padding, Size, cached
from cupyops.core.geometry import Average, Shape
from cupyops.functions.operands import checked_arrays
from cupyops.functions.operators import operator
from cupyops.functions.pooling.checks import adaptive_window, parse_average, pooling_window
from cupyops.functions.pooling.primitives import AvgPool
from cupyops.functions.signatures import OutputSize, Plain, V


@operator(AvgPool.operands)
def avg_pool1d(
    input: V | Plain,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Int | None = None,
) -> V:
    """Average each window of signals.

    ``(..., L)`` becomes ``(..., L_out)``.
    The arguments are those of `avg_pool2d`.

    Examples
    --------
    >>> cupyops.avg_pool1d(np.array([1.0, 3.0, 5.0]), 2, ceil_mode=True)
    array([2., 5.])
    """
    sizes = kernel_size, stride, padding, 1, ceil_mode
    return _avg_pool("avg_pool1d", 1, input, count_include_pad, divisor_override, *sizes)


@operator(AvgPool.operands)
def avg_pool2d(
    input: V | Plain,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Int | None = None,
) -> V:
    """Average each window of images.

    Parameters
    ----------
    input : array or Variable, shape (..., H, W)
        Floating-point, with any number of leading axes.
    kernel_size, stride, padding, ceil_mode
        As in `max_pool2d`. The padding is zeros.
    count_include_pad : bool
        Count the padding's cells in the divisor. Cells beyond the padding never count.
    divisor_override : int, optional
        Divide every sum by this instead.

    Returns
    -------
    array or Variable, shape (..., H_out, W_out)
        An axis of size ``n`` becomes ``(n + before + after - kernel_size) // stride + 1``.

    Examples
    --------
    >>> cupyops.avg_pool2d(np.ones((1, 2)), 2, padding=1)
    array([[0.25, 0.25]])
    >>> cupyops.avg_pool2d(np.ones((1, 2)), 2, padding=1, count_include_pad=False)
    array([[1., 1.]])
    """
    sizes = kernel_size, stride, padding, 1, ceil_mode
    return _avg_pool("avg_pool2d", 2, input, count_include_pad, divisor_override, *sizes)


@operator(AvgPool.operands)
def avg_pool3d(
    input: V | Plain,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Int | None = None,
) -> V:
    """Average each window of volumes.

    ``(..., D, H, W)`` becomes ``(..., D_out, H_out, W_out)``.
    The arguments are those of `avg_pool2d`.

    Examples
    --------
    >>> cupyops.avg_pool3d(np.ones((2, 2, 2)), 2, divisor_override=1)
    array([[[8.]]])
    """
    sizes = kernel_size, stride, padding, 1, ceil_mode
    return _avg_pool("avg_pool3d", 3, input, count_include_pad, divisor_override, *sizes)


@operator(AvgPool.operands)
def adaptive_avg_pool1d(input: V | Plain, output_size: OutputSize) -> V:
    """Average-pool signals to a given size.

    ``(..., L)`` becomes ``(..., *output_size)``.
    The arguments are those of `adaptive_avg_pool2d`.

    Examples
    --------
    >>> cupyops.adaptive_avg_pool1d(np.array([0.0, 2.0, 4.0]), 2)
    array([1., 3.])
    """
    return _adaptive_avg_pool("adaptive_avg_pool1d", 1, input, output_size)


@operator(AvgPool.operands)
def adaptive_avg_pool2d(input: V | Plain, output_size: OutputSize) -> V:
    """Average-pool images to a given size.

    Of ``m`` outputs over ``n`` inputs, output ``i`` covers ``floor(i n / m)`` up to
    ``ceil((i + 1) n / m)``.

    Parameters
    ----------
    input : array or Variable, shape (..., H, W)
        Floating-point, with any number of leading axes.
    output_size : int or sequence of int or None
        ``(H_out, W_out)``, or one value for both. None keeps that axis's size.

    Returns
    -------
    array or Variable, shape (..., H_out, W_out)

    Examples
    --------
    >>> cupyops.adaptive_avg_pool2d(np.arange(6.0).reshape(2, 3), 1)
    array([[2.5]])
    """
    return _adaptive_avg_pool("adaptive_avg_pool2d", 2, input, output_size)


@operator(AvgPool.operands)
def adaptive_avg_pool3d(input: V | Plain, output_size: OutputSize) -> V:
    """Average-pool volumes to a given size.

    ``(..., D, H, W)`` becomes ``(..., *output_size)``.
    The arguments are those of `adaptive_avg_pool2d`.

    Examples
    --------
    >>> cupyops.adaptive_avg_pool3d(np.zeros((3, 5, 6, 7)), (None, 1, 1)).shape
    (3, 5, 1, 1)
    """
    return _adaptive_avg_pool("adaptive_avg_pool3d", 3, input, output_size)


def _avg_pool(function: str, rank: int, input: V | Plain, *options: object) -> V:
    (x,) = checked_arrays(function, AvgPool.operands, input)
    y: V = call(AvgPool(_average(function, rank, x.shape, *options)), input)
    return y


@cached(trusted=3)
def _average(
    function: str, rank: int, shape: Shape, count_pad: object, divisor: object, *sizes: object
) -> Average:
    window = pooling_window(function, rank, shape, *sizes)
    return parse_average(function, window, count_pad, divisor)


def _adaptive_avg_pool(function: str, rank: int, input: V | Plain, output_size: object) -> V:
    (x,) = checked_arrays(function, AvgPool.operands, input)
    y: V = call(AvgPool(Average(adaptive_window(function, rank, x.shape, output_size))), input)
    return y
