"""Grouped convolution and its transpose."""

from cupyops.autograd import call
from cupyops.core.arguments import Int, Padding, Size
from cupyops.functions.convolution.checks import conv_geometry, transposed_geometry
from cupyops.functions.convolution.primitives import Conv, ConvInputGrad
from cupyops.functions.operands import as_batch, as_item, checked_arrays
from cupyops.functions.operators import operator
from cupyops.functions.signatures import Plain, V


@operator(Conv.operands)
def conv1d(
    input: V | Plain,
    weight: V | Plain,
    bias: V | Plain | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: Int = 1,
) -> V:
    """Correlate signals with a bank of filters.

    ``(N, C, L)`` and a weight ``(M, C / groups, kL)`` give ``(N, M, L_out)``.
    The arguments are those of `conv2d`.

    Examples
    --------
    >>> cupyops.conv1d(np.array([[1.0, 4.0, 9.0]]), np.array([[[-1.0, 1.0]]]))
    array([[3., 5.]])
    """
    return _convolve("conv1d", 1, False, input, weight, bias, stride, padding, dilation, groups)


@operator(Conv.operands)
def conv2d(
    input: V | Plain,
    weight: V | Plain,
    bias: V | Plain | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: Int = 1,
) -> V:
    """Correlate images with a bank of filters.

    Parameters
    ----------
    input : array or Variable, shape (N, C, H, W) or (C, H, W)
        Floating-point.
    weight : array or Variable, shape (M, C / groups, kH, kW)
        In the input's dtype. The kernel is not flipped.
    bias : array or Variable, shape (M,), optional
    stride : int or sequence of int
        The step between windows: one value, or one per spatial axis.
    padding : int, sequence of int or of (before, after), "valid" or "same"
        Zeros around the input. "same" gives ``ceil(n / stride)`` outputs.
    dilation : int or sequence of int
        The step between the kernel's taps.
    groups : int
        Split the input's and the output's channels into this many independent blocks. ``C`` makes
        the convolution depthwise.

    Returns
    -------
    array or Variable, shape (N, M, H_out, W_out) or (M, H_out, W_out)
        An axis of size ``n`` becomes
        ``(n + before + after - dilation * (k - 1) - 1) // stride + 1``.

    Examples
    --------
    >>> cupyops.conv2d(np.ones((1, 2, 3)), np.ones((1, 1, 3, 3)), padding="same")
    array([[[4., 6., 4.],
            [4., 6., 4.]]])
    """
    return _convolve("conv2d", 2, False, input, weight, bias, stride, padding, dilation, groups)


@operator(Conv.operands)
def conv3d(
    input: V | Plain,
    weight: V | Plain,
    bias: V | Plain | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: Int = 1,
) -> V:
    """Correlate volumes with a bank of filters.

    ``(N, C, D, H, W)`` and a weight ``(M, C / groups, kD, kH, kW)`` give ``(N, M, D_out, H_out,
    W_out)``.
    The arguments are those of `conv2d`.

    Examples
    --------
    >>> x, weight = np.zeros((2, 8, 5, 5, 5)), np.zeros((12, 2, 1, 2, 3))
    >>> cupyops.conv3d(x, weight, groups=4).shape
    (2, 12, 5, 4, 3)
    """
    return _convolve("conv3d", 3, False, input, weight, bias, stride, padding, dilation, groups)


@operator(ConvInputGrad.operands)
def conv_transpose1d(
    input: V | Plain,
    weight: V | Plain,
    bias: V | Plain | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    output_padding: Size = 0,
    groups: Int = 1,
    dilation: Size = 1,
) -> V:
    """Apply the transpose of `conv1d`, which enlarges signals by the stride.

    ``(N, C, L)`` and a weight ``(C, M / groups, kL)`` give ``(N, M, L_out)``.
    The arguments are those of `conv_transpose2d`.

    Examples
    --------
    >>> cupyops.conv_transpose1d(np.array([[1.0, 2.0]]), np.ones((1, 1, 3)), stride=2)
    array([[1., 1., 3., 2., 2.]])
    """
    sizes = stride, padding, output_padding, groups, dilation
    return _convolve("conv_transpose1d", 1, True, input, weight, bias, *sizes)


@operator(ConvInputGrad.operands)
def conv_transpose2d(
    input: V | Plain,
    weight: V | Plain,
    bias: V | Plain | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    output_padding: Size = 0,
    groups: Int = 1,
    dilation: Size = 1,
) -> V:
    """Apply the transpose of `conv2d`, which enlarges images by the stride.

    Parameters
    ----------
    input : array or Variable, shape (N, C, H, W) or (C, H, W)
        Floating-point.
    weight : array or Variable, shape (C, M / groups, kH, kW)
        In the input's dtype.
    bias : array or Variable, shape (M,), optional
    stride, padding, groups, dilation
        Those of the convolution being transposed, but not "same". So `padding` crops the result.
    output_padding : int or sequence of int
        More cells at the end of each axis: fewer than the stride or the dilation.

    Returns
    -------
    array or Variable, shape (N, M, H_out, W_out) or (M, H_out, W_out)
        An axis of size ``n`` becomes
        ``(n - 1) * stride + dilation * (k - 1) + 1 - before - after + output_padding``.

    Examples
    --------
    >>> cupyops.conv_transpose2d(np.array([[[1.0, 2.0]]]), np.ones((1, 1, 2, 2)), stride=2)
    array([[[1., 1., 2., 2.],
            [1., 1., 2., 2.]]])
    """
    sizes = stride, padding, output_padding, groups, dilation
    return _convolve("conv_transpose2d", 2, True, input, weight, bias, *sizes)


@operator(ConvInputGrad.operands)
def conv_transpose3d(
    input: V | Plain,
    weight: V | Plain,
    bias: V | Plain | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    output_padding: Size = 0,
    groups: Int = 1,
    dilation: Size = 1,
) -> V:
    """Apply the transpose of `conv3d`, which enlarges volumes by the stride.

    ``(N, C, D, H, W)`` and a weight ``(C, M / groups, kD, kH, kW)`` give ``(N, M, D_out, H_out,
    W_out)``.
    The arguments are those of `conv_transpose2d`.

    Examples
    --------
    >>> x, weight = np.zeros((1, 4, 3, 3, 3)), np.zeros((4, 2, 3, 3, 3))
    >>> cupyops.conv_transpose3d(x, weight, stride=2, padding=1, output_padding=1).shape
    (1, 2, 6, 6, 6)
    """
    sizes = stride, padding, output_padding, groups, dilation
    return _convolve("conv_transpose3d", 3, True, input, weight, bias, *sizes)


def _convolve(
    function: str,
    rank: int,
    transposed: bool,
    input: V | Plain,
    weight: V | Plain,
    bias: V | Plain | None,
    *sizes: object,
) -> V:
    x, w, b = checked_arrays(function, Conv.operands, input, weight, bias)
    shapes = x.shape, w.shape, None if b is None else b.shape
    node = (
        ConvInputGrad(transposed_geometry(function, rank, *shapes, *sizes))
        if transposed
        else Conv(conv_geometry(function, rank, *shapes, *sizes))
    )
    y: V
    if x.ndim == rank + 2:
        y = call(node, input, weight, bias)
    else:
        y = as_item(call(node, as_batch(input), weight, bias))
    return y
