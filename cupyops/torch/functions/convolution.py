"""Ordinary, transposed and deformable convolution of tensors."""

from __future__ import annotations

from torch import Tensor

import cupyops
from cupyops.core.arguments import Int
from cupyops.functions.convolution.epilogue import ActivationName
from cupyops.torch.adapter import call, offered
from cupyops.torch.functions.signatures import Padding, Size


@offered
def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: Int = 1,
    *,
    activation: ActivationName | None = None,
    residual: Tensor | None = None,
    padding_mode: str = "zeros",
) -> Tensor:
    """Correlate signals with a bank of filters.

    ``(N, C, L)``, a weight ``(M, C / groups, kL)`` and a bias ``(M,)`` give ``(N, M, L_out)``. The
    batch axis may be left out. The result is ``activation(convolution + residual)``.

    See Also
    --------
    cupyops.conv1d : The full rules.
    torch.nn.functional.conv1d : The function that this replaces.

    Examples
    --------
    >>> x, weight = torch.tensor([[1.0, 4.0, 2.0]]), torch.tensor([[[-1.0, 1.0]]])
    >>> cupyops.torch.conv1d(x, weight, activation="relu")
    tensor([[3., 0.]])
    """
    return call(
        cupyops.conv1d,
        input,
        weight,
        bias,
        stride,
        padding,
        dilation,
        groups,
        activation,
        residual,
        padding_mode,
    )


@offered
def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: Int = 1,
    *,
    activation: ActivationName | None = None,
    residual: Tensor | None = None,
    padding_mode: str = "zeros",
) -> Tensor:
    """Correlate images with a bank of filters.

    ``(N, C, H, W)``, a weight ``(M, C / groups, kH, kW)`` and a bias ``(M,)`` give
    ``(N, M, H_out, W_out)``. The batch axis may be left out. The result is
    ``activation(convolution + residual)``.

    See Also
    --------
    cupyops.conv2d : The full rules.
    torch.nn.functional.conv2d : The function that this replaces.

    Examples
    --------
    >>> cupyops.torch.conv2d(torch.ones(1, 2, 3), torch.ones(1, 1, 3, 3), padding="same")
    tensor([[[4., 6., 4.],
             [4., 6., 4.]]])
    """
    return call(
        cupyops.conv2d,
        input,
        weight,
        bias,
        stride,
        padding,
        dilation,
        groups,
        activation,
        residual,
        padding_mode,
    )


@offered
def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: Int = 1,
    *,
    activation: ActivationName | None = None,
    residual: Tensor | None = None,
    padding_mode: str = "zeros",
) -> Tensor:
    """Correlate volumes with a bank of filters.

    ``(N, C, D, H, W)``, a weight ``(M, C / groups, kD, kH, kW)`` and a bias ``(M,)`` give
    ``(N, M, D_out, H_out, W_out)``. The batch axis may be left out. The result is
    ``activation(convolution + residual)``.

    See Also
    --------
    cupyops.conv3d : The full rules.
    torch.nn.functional.conv3d : The function that this replaces.

    Examples
    --------
    >>> cupyops.torch.conv3d(torch.rand(1, 2, 4, 5, 6), torch.rand(8, 2, 3, 3, 3)).shape
    torch.Size([1, 8, 2, 3, 4])
    """
    return call(
        cupyops.conv3d,
        input,
        weight,
        bias,
        stride,
        padding,
        dilation,
        groups,
        activation,
        residual,
        padding_mode,
    )


@offered
def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    output_padding: Size = 0,
    groups: Int = 1,
    dilation: Size = 1,
    *,
    activation: ActivationName | None = None,
    residual: Tensor | None = None,
) -> Tensor:
    """Apply the transpose of `conv1d`, which enlarges signals by the stride.

    ``(N, C, L)``, a weight ``(C, M / groups, kL)`` and a bias ``(M,)`` give ``(N, M, L_out)``. The
    batch axis may be left out. The result is ``activation(convolution + residual)``.

    See Also
    --------
    cupyops.conv_transpose1d : The full rules.
    torch.nn.functional.conv_transpose1d : The function that this replaces.

    Examples
    --------
    >>> cupyops.torch.conv_transpose1d(torch.tensor([[1.0, 2.0]]), torch.ones(1, 1, 2), stride=2)
    tensor([[1., 1., 2., 2.]])
    """
    return call(
        cupyops.conv_transpose1d,
        input,
        weight,
        bias,
        stride,
        padding,
        output_padding,
        groups,
        dilation,
        activation,
        residual,
    )


@offered
def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    output_padding: Size = 0,
    groups: Int = 1,
    dilation: Size = 1,
    *,
    activation: ActivationName | None = None,
    residual: Tensor | None = None,
) -> Tensor:
    """Apply the transpose of `conv2d`, which enlarges images by the stride.

    ``(N, C, H, W)``, a weight ``(C, M / groups, kH, kW)`` and a bias ``(M,)`` give
    ``(N, M, H_out, W_out)``. The batch axis may be left out. The result is
    ``activation(convolution + residual)``.

    See Also
    --------
    cupyops.conv_transpose2d : The full rules.
    torch.nn.functional.conv_transpose2d : The function that this replaces.

    Examples
    --------
    >>> x, weight = torch.rand(1, 4, 5, 6), torch.rand(4, 2, 2, 2)
    >>> cupyops.torch.conv_transpose2d(x, weight, stride=2).shape
    torch.Size([1, 2, 10, 12])
    """
    return call(
        cupyops.conv_transpose2d,
        input,
        weight,
        bias,
        stride,
        padding,
        output_padding,
        groups,
        dilation,
        activation,
        residual,
    )


@offered
def conv_transpose3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    output_padding: Size = 0,
    groups: Int = 1,
    dilation: Size = 1,
    *,
    activation: ActivationName | None = None,
    residual: Tensor | None = None,
) -> Tensor:
    """Apply the transpose of `conv3d`, which enlarges volumes by the stride.

    ``(N, C, D, H, W)``, a weight ``(C, M / groups, kD, kH, kW)`` and a bias ``(M,)`` give
    ``(N, M, D_out, H_out, W_out)``. The batch axis may be left out. The result is
    ``activation(convolution + residual)``.

    See Also
    --------
    cupyops.conv_transpose3d : The full rules.
    torch.nn.functional.conv_transpose3d : The function that this replaces.

    Examples
    --------
    >>> x, weight = torch.rand(1, 4, 3, 5, 6), torch.rand(4, 2, 2, 2, 2)
    >>> cupyops.torch.conv_transpose3d(x, weight, stride=2).shape
    torch.Size([1, 2, 6, 10, 12])
    """
    return call(
        cupyops.conv_transpose3d,
        input,
        weight,
        bias,
        stride,
        padding,
        output_padding,
        groups,
        dilation,
        activation,
        residual,
    )


@offered
def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    mask: Tensor | None = None,
) -> Tensor:
    """Convolve images with each tap moved by its own offset, and scaled by its own mask.

    ``(N, C, H, W)`` and a weight ``(M, C / groups, kH, kW)`` give ``(N, M, H_out, W_out)``. For G
    offset groups, `offset` is ``(N, G * kH * kW * 2, H_out, W_out)``, in pixels as ``(dy, dx)``,
    and `mask` is ``(N, G * kH * kW, H_out, W_out)``.

    See Also
    --------
    cupyops.deform_conv2d : The full rules.
    torchvision.ops.deform_conv2d : The function that this replaces.

    Examples
    --------
    >>> x, offset = torch.tensor([[[[0.0, 10.0, 20.0]]]]), torch.zeros(1, 2, 1, 3)
    >>> offset[:, 1] = 0.5  # half a pixel to the right
    >>> cupyops.torch.deform_conv2d(x, offset, torch.ones(1, 1, 1, 1))
    tensor([[[[ 5., 15., 10.]]]])
    """
    return call(cupyops.deform_conv2d, input, offset, weight, bias, stride, padding, dilation, mask)


@offered
def deform_conv3d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    mask: Tensor | None = None,
) -> Tensor:
    """Convolve volumes with each tap moved by its own offset, and scaled by its own mask.

    ``(N, C, D, H, W)`` and a weight ``(M, C / groups, kD, kH, kW)`` give
    ``(N, M, D_out, H_out, W_out)``. For G offset groups, `offset` is
    ``(N, G * kD * kH * kW * 3, D_out, H_out, W_out)``, in pixels as ``(dz, dy, dx)``, and `mask` is
    ``(N, G * kD * kH * kW, D_out, H_out, W_out)``.

    See Also
    --------
    cupyops.deform_conv3d : The full rules.

    Examples
    --------
    >>> x, offset = torch.rand(1, 2, 4, 4, 4), torch.randn(1, 27 * 3, 2, 2, 2)
    >>> cupyops.torch.deform_conv3d(x, offset, torch.rand(5, 2, 3, 3, 3)).shape
    torch.Size([1, 5, 2, 2, 2])
    """
    return call(cupyops.deform_conv3d, input, offset, weight, bias, stride, padding, dilation, mask)
