"""Deformable convolution."""

from __future__ import annotations

import math

from cupyops.autograd import call
from cupyops.core import geometry
from cupyops.core.arguments import Padding, Size, cached
from cupyops.core.geometry import MAX_DEFORMABLE_SIZE, Deformation, Shape, Window
from cupyops.core.symbolic import exceeds
from cupyops.functions.convolution.checks import (
    channel_mismatch,
    check_ranks,
    conv_geometry,
)
from cupyops.functions.convolution.packed import PackedWeight, unpacked
from cupyops.functions.deformable.primitives import DeformConv
from cupyops.functions.operands import as_batch, as_item, checked_arrays
from cupyops.functions.operators import operator
from cupyops.functions.signatures import Plain, V


@operator(DeformConv.operands)
def deform_conv2d(
    input: V | Plain,
    offset: V | Plain,
    weight: V | Plain | PackedWeight,
    bias: V | Plain | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    mask: V | Plain | None = None,
) -> V:
    """Convolve images with each tap moved by its own offset, and scaled by its own mask.

    Sampling is bilinear over the input, extended with zeros. A NaN offset makes its outputs NaN;
    an infinite or huge one samples zero. The numbers of groups and of offset groups, ``G``, follow
    from the shapes. The batch axis may be left out of `input`, `offset` and `mask` together.

    Parameters
    ----------
    input : array or Variable, shape (N, C, H, W)
        Floating-point. The other operands share its dtype.
    offset : array or Variable, shape (N, G * kH * kW * 2, H_out, W_out)
        In pixels. Channels run (offset group, tap, axis), with the axes as ``(dy, dx)``.
    weight : array, Variable or PackedWeight, shape (M, C / groups, kH, kW)
    bias : array or Variable, shape (M,), optional
    stride, padding, dilation
        As in `conv2d`.
    mask : array or Variable, shape (N, G * kH * kW, H_out, W_out), optional
        A factor for each sample, as in version 2 of the operator.

    Returns
    -------
    array or Variable, shape (N, M, H_out, W_out)
        The sizes are those of `conv2d`.

    Examples
    --------
    >>> x = np.array([[[[0.0, 10.0, 20.0]]]])
    >>> offset = np.zeros((1, 2, 1, 3))
    >>> offset[:, 1] = 0.5  # half a pixel to the right
    >>> cupyops.deform_conv2d(x, offset, np.ones((1, 1, 1, 1)))
    array([[[[ 5., 15., 10.]]]])
    """
    sizes = stride, padding, dilation
    return _deform_conv("deform_conv2d", 2, input, offset, mask, weight, bias, *sizes)


@operator(DeformConv.operands)
def deform_conv3d(
    input: V | Plain,
    offset: V | Plain,
    weight: V | Plain | PackedWeight,
    bias: V | Plain | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    mask: V | Plain | None = None,
) -> V:
    """Convolve volumes with each tap moved by its own offset, and scaled by its own mask.

    ``(N, C, D, H, W)`` and a weight ``(M, C / groups, kD, kH, kW)`` give
    ``(N, M, D_out, H_out, W_out)``. `offset` has ``G * kD * kH * kW * 3`` channels, with the axes
    as ``(dz, dy, dx)``, and sampling is trilinear. The arguments are those of `deform_conv2d`.

    Examples
    --------
    >>> x, weight = np.ones((1, 2, 4, 4, 4)), np.ones((5, 2, 3, 3, 3))
    >>> offset = np.zeros((1, 27 * 3, 2, 2, 2))
    >>> np.allclose(cupyops.deform_conv3d(x, offset, weight), cupyops.conv3d(x, weight))
    True
    """
    sizes = stride, padding, dilation
    return _deform_conv("deform_conv3d", 3, input, offset, mask, weight, bias, *sizes)


def _deform_conv(
    function: str,
    rank: int,
    input: V | Plain,
    offset: V | Plain,
    mask: V | Plain | None,
    weight: V | Plain | PackedWeight,
    bias: V | Plain | None,
    *sizes: object,
) -> V:
    weight = unpacked(weight)
    operands = input, offset, mask, weight, bias
    x, p, m, w, b = checked_arrays(function, DeformConv.operands, *operands)
    shapes = (
        x.shape,
        p.shape,
        None if m is None else m.shape,
        w.shape,
        None if b is None else b.shape,
    )
    node = DeformConv(_deformation(function, rank, *shapes, *sizes))
    y: V
    if x.ndim == rank + 2:
        y = call(node, *operands)
    else:
        y = as_item(call(node, as_batch(input), as_batch(offset), as_batch(mask), weight, bias))
    return y


@cached(trusted=7)
def _deformation(
    function: str,
    rank: int,
    input: Shape,
    offset: Shape,
    mask: Shape | None,
    weight: Shape,
    bias: Shape | None,
    *sizes: object,
) -> Deformation:
    check_ranks(function, rank, input, weight, "M, C / groups")
    channels = input[-rank - 1]
    if not _forms_groups(channels, weight):
        expected = (
            f"{weight[1]} channels for each group, with a number of groups that divides "
            f"{weight[0]}, for weight of shape {weight}"
        )
        fits = _forms_groups(input[-1], weight)
        swapped = len(offset) == len(weight) and 0 not in offset and _forms_groups(channels, offset)
        hint = "; note that offset comes before weight" if swapped and not fits else ""
        raise ValueError(channel_mismatch(function, rank, input, expected, fits) + hint)
    stride, padding, dilation = sizes
    groups = channels // weight[1]
    window = conv_geometry(
        function, rank, input, weight, bias, stride, padding, dilation, groups
    ).window
    _check_extent(function, window)
    _check_samples(function, window, input, offset, mask)
    return Deformation(window)


def _forms_groups(channels: int, weight: Shape) -> bool:
    groups = channels // weight[1]
    return groups > 0 and channels % weight[1] == 0 and weight[0] % groups == 0


def _check_extent(function: str, window: Window) -> None:
    input, output = geometry.input_shape(window), geometry.output_shape(window)
    padded = geometry.padded_shape(
        window.input, tuple(zip(window.before, window.after, strict=True))
    )[-window.rank :]
    if exceeds(MAX_DEFORMABLE_SIZE, math.prod(input), math.prod(output), *padded):
        raise ValueError(
            f"{function}: expected at most {MAX_DEFORMABLE_SIZE} pixels in one channel or along "
            f"one padded axis, got input of spatial shape {input}, which padding makes {padded}"
        )


def _check_samples(
    function: str, window: Window, input: Shape, offset: Shape, mask: Shape | None
) -> None:
    """Check that there is one offset per axis, and one mask value, for every sample."""
    rank, taps, output = window.rank, math.prod(window.kernel), geometry.output_shape(window)
    batch, channels = input[: -rank - 1], input[-rank - 1]
    given = offset[len(batch)] if len(offset) == len(input) else 0
    groups = max(given // (taps * rank), 1)
    expected = (*batch, groups * taps * rank, *output)
    if offset != expected:
        raise ValueError(
            f"{function}: expected offset of shape {expected}, with {rank} channels for each of "
            f"{taps} taps in each offset group, at each position of the output, got shape {offset}"
        )
    if channels % groups:
        raise ValueError(
            f"{function}: expected a number of offset groups that divides the input's {channels} "
            f"channels, got {groups} from offset of shape {offset}"
        )
    expected = (*batch, groups * taps, *output)
    if mask is not None and mask != expected:
        raise ValueError(
            f"{function}: expected mask of shape {expected}, with one channel for each of {taps} "
            f"taps in each of {groups} offset groups, got shape {mask}"
        )
