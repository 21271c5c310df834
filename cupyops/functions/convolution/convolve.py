"""Grouped convolution and its transpose."""

from __future__ import annotations

from numpy import ndarray

from cupyops.autograd import call
from cupyops.core.arguments import Int, Padding, Size, cached, choice
from cupyops.core.geometry import Convolution, Shape
from cupyops.core.resizing import Resizing
from cupyops.cpu.convolution import repeats
from cupyops.functions.convolution.checks import conv_geometry, transposed_geometry
from cupyops.functions.convolution.epilogue import (
    ActivationName,
    call_with_epilogue,
    check_residual,
    parse_activation,
)
from cupyops.functions.convolution.packed import PackedWeight, unpacked
from cupyops.functions.convolution.primitives import Conv, ConvInputGrad
from cupyops.functions.operands import as_batch, as_item, checked_arrays
from cupyops.functions.operators import operator
from cupyops.functions.resizing.padding import EXTENDING, padded_axes
from cupyops.functions.resizing.primitives import Pick
from cupyops.functions.signatures import Plain, V


@operator(Conv.operands)
def conv1d(
    input: V | Plain,
    weight: V | Plain | PackedWeight,
    bias: V | Plain | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: Int = 1,
    *,
    activation: ActivationName | None = None,
    residual: V | Plain | None = None,
    padding_mode: str = "zeros",
) -> V:
    """Correlate signals with a bank of filters.

    ``(N, C, L)`` and a weight ``(M, C / groups, kL)`` give ``(N, M, L_out)``.
    The arguments are those of `conv2d`.

    Examples
    --------
    >>> cupyops.conv1d(np.array([[1.0, 4.0, 9.0]]), np.array([[[-1.0, 1.0]]]))
    array([[3., 5.]])
    """
    sizes = stride, padding, dilation, groups
    operands = input, weight, bias, residual
    return _pad_and_convolve("conv1d", 1, operands, activation, sizes, padding_mode)


@operator(Conv.operands)
def conv2d(
    input: V | Plain,
    weight: V | Plain | PackedWeight,
    bias: V | Plain | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: Int = 1,
    *,
    activation: ActivationName | None = None,
    residual: V | Plain | None = None,
    padding_mode: str = "zeros",
) -> V:
    """Correlate images with a bank of filters.

    Parameters
    ----------
    input : array or Variable, shape (N, C, H, W) or (C, H, W)
        Floating-point.
    weight : array, Variable or PackedWeight, shape (M, C / groups, kH, kW)
        In the input's dtype. The kernel is not flipped.
    bias : array or Variable, shape (M,), optional
    stride : int or sequence of int
        The step between windows: one value, or one per spatial axis.
    padding : int, sequence of int or of (before, after), "valid" or "same"
        Cells around the input. "same" gives ``ceil(n / stride)`` outputs.
    dilation : int or sequence of int
        The step between the kernel's taps.
    groups : int
        Split the input's and the output's channels into this many independent blocks. ``C`` makes
        the convolution depthwise.
    activation : str or ("leaky_relu", slope), optional
        "relu", "relu6", "leaky_relu", "silu", "gelu", "hardswish", "sigmoid" or "tanh". The result
        is ``activation(conv2d(...) + residual)``, with no further pass over memory.
    residual : array or Variable, shaped like the result, optional
    padding_mode : str
        What the padding holds: "zeros", or as in `pad` "reflect", "replicate", "circular" or
        "symmetric". Those four cost a padded copy of the input.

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
    sizes = stride, padding, dilation, groups
    operands = input, weight, bias, residual
    return _pad_and_convolve("conv2d", 2, operands, activation, sizes, padding_mode)


@operator(Conv.operands)
def conv3d(
    input: V | Plain,
    weight: V | Plain | PackedWeight,
    bias: V | Plain | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: Int = 1,
    *,
    activation: ActivationName | None = None,
    residual: V | Plain | None = None,
    padding_mode: str = "zeros",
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
    sizes = stride, padding, dilation, groups
    operands = input, weight, bias, residual
    return _pad_and_convolve("conv3d", 3, operands, activation, sizes, padding_mode)


@operator(ConvInputGrad.operands)
def conv_transpose1d(
    input: V | Plain,
    weight: V | Plain | PackedWeight,
    bias: V | Plain | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    output_padding: Size = 0,
    groups: Int = 1,
    dilation: Size = 1,
    *,
    activation: ActivationName | None = None,
    residual: V | Plain | None = None,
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
    return _convolve("conv_transpose1d", 1, True, input, weight, bias, residual, activation, sizes)


@operator(ConvInputGrad.operands)
def conv_transpose2d(
    input: V | Plain,
    weight: V | Plain | PackedWeight,
    bias: V | Plain | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    output_padding: Size = 0,
    groups: Int = 1,
    dilation: Size = 1,
    *,
    activation: ActivationName | None = None,
    residual: V | Plain | None = None,
) -> V:
    """Apply the transpose of `conv2d`, which enlarges images by the stride.

    Parameters
    ----------
    input : array or Variable, shape (N, C, H, W) or (C, H, W)
        Floating-point.
    weight : array, Variable or PackedWeight, shape (C, M / groups, kH, kW)
        In the input's dtype.
    bias : array or Variable, shape (M,), optional
    stride, padding, groups, dilation
        Those of the convolution being transposed, but not "same". So `padding` crops the result.
    output_padding : int or sequence of int
        More cells at the end of each axis: fewer than the stride or the dilation.
    activation, residual
        As in `conv2d`.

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
    return _convolve("conv_transpose2d", 2, True, input, weight, bias, residual, activation, sizes)


@operator(ConvInputGrad.operands)
def conv_transpose3d(
    input: V | Plain,
    weight: V | Plain | PackedWeight,
    bias: V | Plain | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    output_padding: Size = 0,
    groups: Int = 1,
    dilation: Size = 1,
    *,
    activation: ActivationName | None = None,
    residual: V | Plain | None = None,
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
    return _convolve("conv_transpose3d", 3, True, input, weight, bias, residual, activation, sizes)


def _pad_and_convolve(
    function: str,
    rank: int,
    operands: tuple[V | Plain, V | Plain | PackedWeight, V | Plain | None, V | Plain | None],
    activation: object,
    sizes: tuple[object, ...],
    padding_mode: object,
) -> V:
    """Apply any padding but zeros, which the kernels supply themselves, and then convolve."""
    input, weight, bias, residual = operands
    if type(padding_mode) is not str or padding_mode != "zeros":
        x, w, b, _ = checked_arrays(
            function, Conv.operands, input, unpacked(weight), bias, residual
        )
        shapes = x.shape, w.shape, None if b is None else b.shape
        if padding := _describe_padding(function, rank, *shapes, padding_mode, *sizes):
            stride, _, dilation, groups = sizes
            input, sizes = call(Pick(padding), input), (stride, 0, dilation, groups)
    return _convolve(function, rank, False, input, weight, bias, residual, activation, sizes)


@cached(trusted=5)
def _describe_padding(
    function: str,
    rank: int,
    input: Shape,
    weight: Shape,
    bias: Shape | None,
    padding_mode: object,
    *sizes: object,
) -> Resizing | None:
    mode = choice(function, "padding_mode", padding_mode, ("zeros", *EXTENDING))
    window = conv_geometry(function, rank, input, weight, bias, *sizes).window
    if mode == "zeros" or not any(window.before + window.after):
        return None
    pairs = tuple(zip(window.before, window.after, strict=True))[-rank:]
    return Resizing(rank, padded_axes(function, input, pairs, mode))


def _convolve(
    function: str,
    rank: int,
    transposed: bool,
    input: V | Plain,
    weight: V | Plain | PackedWeight,
    bias: V | Plain | None,
    residual: V | Plain | None,
    activation: object,
    sizes: tuple[object, ...],
) -> V:
    y: V
    if isinstance(weight, PackedWeight):
        last, arguments = weight._last_call, (function, activation, *sizes)
        if last is not None and repeats.matches(last, arguments, input, bias, residual):
            y = repeats.run(input, weight._array, bias, residual, last)
            return y
    operands = input, unpacked(weight), bias, residual
    x, w, b, r = checked_arrays(function, Conv.operands, *operands)
    kind = ConvInputGrad if transposed else Conv
    shapes = x.shape, w.shape, None if b is None else b.shape
    convolution = _describe(function, rank, transposed, *shapes, activation, *sizes)
    if r is not None:
        check_residual(function, r, x.shape[: -rank - 1] + kind.item_shape(convolution, w.shape))
    batched = x.ndim == rank + 2
    if not batched:
        operands = as_batch(input), *operands[1:3], as_batch(residual)
    layer = kind(convolution)
    y = call(layer, *operands) if activation is None else call_with_epilogue(layer, operands)
    if not batched:
        y = as_item(y)
    elif isinstance(weight, PackedWeight) and type(y) is ndarray:
        weight._last_call = repeats.prepare(arguments, transposed, convolution, x, w, b, r, y)
    return y


@cached(trusted=6)
def _describe(
    function: str,
    rank: int,
    transposed: bool,
    input: Shape,
    weight: Shape,
    bias: Shape | None,
    activation: object,
    *sizes: object,
) -> Convolution:
    geometry = transposed_geometry if transposed else conv_geometry
    window, groups, _ = geometry(function, rank, input, weight, bias, *sizes)
    return Convolution(window, groups, parse_activation(function, activation))
