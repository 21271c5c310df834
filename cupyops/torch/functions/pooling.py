"""Max, average and adaptive pooling of tensors."""

from __future__ import annotations

from torch import Tensor

import cupyops
from cupyops.core.arguments import Int
from cupyops.torch.adapter import call, offered
from cupyops.torch.functions.signatures import (
    OutputSize,
    Padding,
    Size,
    typed_as_adaptive_max_pool,
    typed_as_max_pool,
)


@typed_as_max_pool
@offered
def max_pool1d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Take the maximum of each window of signals.

    ``(..., L)`` gives ``(..., L_out)``. With `return_indices`, the result is a pair: the maxima,
    and their int64 positions, as `max_unpool1d` takes them.

    See Also
    --------
    cupyops.max_pool1d : The full rules.
    torch.nn.functional.max_pool1d : The function that this replaces.

    Examples
    --------
    >>> cupyops.torch.max_pool1d(torch.tensor([[1.0, 9.0, 2.0, 3.0]]), 2)
    tensor([[9., 3.]])
    """
    return call(
        cupyops.max_pool1d, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices
    )


@typed_as_max_pool
@offered
def max_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Take the maximum of each window of images.

    ``(..., H, W)`` gives ``(..., H_out, W_out)``. With `return_indices`, the result is a pair: the
    maxima, and their int64 positions, as `max_unpool2d` takes them.

    See Also
    --------
    cupyops.max_pool2d : The full rules.
    torch.nn.functional.max_pool2d : The function that this replaces.

    Examples
    --------
    >>> x = torch.tensor([[1.0, 2.0, 5.0, 0.0], [4.0, 3.0, 1.0, 2.0]])
    >>> cupyops.torch.max_pool2d(x, 2, return_indices=True)
    (tensor([[4., 5.]]), tensor([[4, 2]]))
    """
    return call(
        cupyops.max_pool2d, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices
    )


@typed_as_max_pool
@offered
def max_pool3d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Take the maximum of each window of volumes.

    ``(..., D, H, W)`` gives ``(..., D_out, H_out, W_out)``. With `return_indices`, the result is a
    pair: the maxima, and their int64 positions, as `max_unpool3d` takes them.

    See Also
    --------
    cupyops.max_pool3d : The full rules.
    torch.nn.functional.max_pool3d : The function that this replaces.

    Examples
    --------
    >>> cupyops.torch.max_pool3d(torch.arange(8.0).view(1, 2, 2, 2), 2)
    tensor([[[[7.]]]])
    """
    return call(
        cupyops.max_pool3d, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices
    )


@offered
def max_unpool1d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    output_size: Size | None = None,
) -> Tensor:
    """Put the maxima of pooled signals back where they were, among zeros.

    `input` and `indices` of shape ``(..., L)`` give ``(..., L_out)``. The window is that of the
    pooling, and only sets the default `output_size`.

    See Also
    --------
    cupyops.max_unpool1d : The full rules.
    torch.nn.functional.max_unpool1d : The function that this replaces.

    Examples
    --------
    >>> cupyops.torch.max_unpool1d(torch.tensor([[9.0, 3.0]]), torch.tensor([[1, 3]]), 2)
    tensor([[0., 9., 0., 3.]])
    """
    return call(cupyops.max_unpool1d, input, indices, kernel_size, stride, padding, output_size)


@offered
def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    output_size: Size | None = None,
) -> Tensor:
    """Put the maxima of pooled images back where they were, among zeros.

    `input` and `indices` of shape ``(..., H, W)`` give ``(..., H_out, W_out)``. The window is that
    of the pooling, and only sets the default `output_size`.

    See Also
    --------
    cupyops.max_unpool2d : The full rules.
    torch.nn.functional.max_unpool2d : The function that this replaces.

    Examples
    --------
    >>> cupyops.torch.max_unpool2d(torch.tensor([[4.0]]), torch.tensor([[2]]), 2)
    tensor([[0., 0.],
            [4., 0.]])
    """
    return call(cupyops.max_unpool2d, input, indices, kernel_size, stride, padding, output_size)


@offered
def max_unpool3d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    output_size: Size | None = None,
) -> Tensor:
    """Put the maxima of pooled volumes back where they were, among zeros.

    `input` and `indices` of shape ``(..., D, H, W)`` give ``(..., D_out, H_out, W_out)``. The
    window is that of the pooling, and only sets the default `output_size`.

    See Also
    --------
    cupyops.max_unpool3d : The full rules.
    torch.nn.functional.max_unpool3d : The function that this replaces.

    Examples
    --------
    >>> x = torch.rand(1, 5, 5, 5)
    >>> y, indices = cupyops.torch.max_pool3d(x, 2, return_indices=True)
    >>> cupyops.torch.max_unpool3d(y, indices, 2, output_size=x.shape).shape
    torch.Size([1, 5, 5, 5])
    """
    return call(cupyops.max_unpool3d, input, indices, kernel_size, stride, padding, output_size)


@offered
def avg_pool1d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Int | None = None,
) -> Tensor:
    """Average each window of signals.

    ``(..., L)`` gives ``(..., L_out)``. The padding is zeros.

    See Also
    --------
    cupyops.avg_pool1d : The full rules.
    torch.nn.functional.avg_pool1d : The function that this replaces.

    Examples
    --------
    >>> cupyops.torch.avg_pool1d(torch.tensor([[1.0, 3.0, 5.0, 9.0]]), 2)
    tensor([[2., 7.]])
    """
    return call(
        cupyops.avg_pool1d,
        input,
        kernel_size,
        stride,
        padding,
        ceil_mode,
        count_include_pad,
        divisor_override,
    )


@offered
def avg_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Int | None = None,
) -> Tensor:
    """Average each window of images.

    ``(..., H, W)`` gives ``(..., H_out, W_out)``. The padding is zeros.

    See Also
    --------
    cupyops.avg_pool2d : The full rules.
    torch.nn.functional.avg_pool2d : The function that this replaces.

    Examples
    --------
    >>> cupyops.torch.avg_pool2d(torch.ones(1, 2), 2, padding=1, count_include_pad=False)
    tensor([[1., 1.]])
    """
    return call(
        cupyops.avg_pool2d,
        input,
        kernel_size,
        stride,
        padding,
        ceil_mode,
        count_include_pad,
        divisor_override,
    )


@offered
def avg_pool3d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Int | None = None,
) -> Tensor:
    """Average each window of volumes.

    ``(..., D, H, W)`` gives ``(..., D_out, H_out, W_out)``. The padding is zeros.

    See Also
    --------
    cupyops.avg_pool3d : The full rules.
    torch.nn.functional.avg_pool3d : The function that this replaces.

    Examples
    --------
    >>> cupyops.torch.avg_pool3d(torch.arange(8.0).view(1, 2, 2, 2), 2)
    tensor([[[[3.5000]]]])
    """
    return call(
        cupyops.avg_pool3d,
        input,
        kernel_size,
        stride,
        padding,
        ceil_mode,
        count_include_pad,
        divisor_override,
    )


@typed_as_adaptive_max_pool
@offered
def adaptive_max_pool1d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Tensor | tuple[Tensor, Tensor]:
    """Max-pool signals to a given size.

    ``(..., L)`` gives ``(..., *output_size)``, where None keeps an axis's size. With
    `return_indices`, the result is a pair, as in `max_pool1d`.

    See Also
    --------
    cupyops.adaptive_max_pool1d : The full rules.
    torch.nn.functional.adaptive_max_pool1d : The function that this replaces.

    Examples
    --------
    >>> cupyops.torch.adaptive_max_pool1d(torch.tensor([[1.0, 9.0, 2.0]]), 1, True)
    (tensor([[9.]]), tensor([[1]]))
    """
    return call(cupyops.adaptive_max_pool1d, input, output_size, return_indices)


@typed_as_adaptive_max_pool
@offered
def adaptive_max_pool2d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Tensor | tuple[Tensor, Tensor]:
    """Max-pool images to a given size.

    ``(..., H, W)`` gives ``(..., *output_size)``, where None keeps an axis's size. With
    `return_indices`, the result is a pair, as in `max_pool2d`.

    See Also
    --------
    cupyops.adaptive_max_pool2d : The full rules.
    torch.nn.functional.adaptive_max_pool2d : The function that this replaces.

    Examples
    --------
    >>> cupyops.torch.adaptive_max_pool2d(torch.arange(6.0).view(2, 3), (1, None))
    tensor([[3., 4., 5.]])
    """
    return call(cupyops.adaptive_max_pool2d, input, output_size, return_indices)


@typed_as_adaptive_max_pool
@offered
def adaptive_max_pool3d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Tensor | tuple[Tensor, Tensor]:
    """Max-pool volumes to a given size.

    ``(..., D, H, W)`` gives ``(..., *output_size)``, where None keeps an axis's size. With
    `return_indices`, the result is a pair, as in `max_pool3d`.

    See Also
    --------
    cupyops.adaptive_max_pool3d : The full rules.
    torch.nn.functional.adaptive_max_pool3d : The function that this replaces.

    Examples
    --------
    >>> cupyops.torch.adaptive_max_pool3d(torch.rand(2, 3, 5, 6, 7), 2).shape
    torch.Size([2, 3, 2, 2, 2])
    """
    return call(cupyops.adaptive_max_pool3d, input, output_size, return_indices)


@offered
def adaptive_avg_pool1d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Average-pool signals to a given size.

    ``(..., L)`` gives ``(..., *output_size)``, where None keeps an axis's size.

    See Also
    --------
    cupyops.adaptive_avg_pool1d : The full rules.
    torch.nn.functional.adaptive_avg_pool1d : The function that this replaces.

    Examples
    --------
    >>> cupyops.torch.adaptive_avg_pool1d(torch.tensor([[1.0, 3.0, 7.0]]), 2)
    tensor([[2., 5.]])
    """
    return call(cupyops.adaptive_avg_pool1d, input, output_size)


@offered
def adaptive_avg_pool2d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Average-pool images to a given size.

    ``(..., H, W)`` gives ``(..., *output_size)``, where None keeps an axis's size.

    See Also
    --------
    cupyops.adaptive_avg_pool2d : The full rules.
    torch.nn.functional.adaptive_avg_pool2d : The function that this replaces.

    Examples
    --------
    >>> cupyops.torch.adaptive_avg_pool2d(torch.arange(9.0).view(3, 3), 1)
    tensor([[4.]])
    """
    return call(cupyops.adaptive_avg_pool2d, input, output_size)


@offered
def adaptive_avg_pool3d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Average-pool volumes to a given size.

    ``(..., D, H, W)`` gives ``(..., *output_size)``, where None keeps an axis's size.

    See Also
    --------
    cupyops.adaptive_avg_pool3d : The full rules.
    torch.nn.functional.adaptive_avg_pool3d : The function that this replaces.

    Examples
    --------
    >>> cupyops.torch.adaptive_avg_pool3d(torch.rand(2, 3, 5, 6, 7), (None, 1, 1)).shape
    torch.Size([2, 3, 5, 1, 1])
    """
    return call(cupyops.adaptive_avg_pool3d, input, output_size)
