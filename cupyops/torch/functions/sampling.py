"""Sampling tensors at given positions."""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor

import cupyops
from cupyops.torch.adapter import call, offered
from cupyops.torch.functions.signatures import Extent, IntArray


@offered
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
    *,
    normalized: bool = True,
) -> Tensor:
    """Sample images or volumes at the positions in a grid.

    ``(N, C, H, W)`` and a grid ``(N, H_out, W_out, 2)`` give ``(N, C, H_out, W_out)``, and likewise
    for volumes. Positions are ``(x, y)`` or ``(x, y, z)``, from -1 to 1, or in pixels if
    `normalized` is False.

    See Also
    --------
    cupyops.grid_sample : The full rules.
    torch.nn.functional.grid_sample : The function that this replaces.

    Examples
    --------
    >>> x, grid = torch.tensor([[[[0.0, 10.0, 20.0]]]]), torch.tensor([[[[0.5, 0], [2, 0]]]])
    >>> cupyops.torch.grid_sample(x, grid, normalized=False)
    tensor([[[[ 5., 20.]]]])
    """
    return call(cupyops.grid_sample, input, grid, mode, padding_mode, align_corners, normalized)


@offered
def affine_grid(
    theta: Tensor, size: Sequence[Extent] | Tensor | IntArray, align_corners: bool | None = None
) -> Tensor:
    """Make the grid with which `grid_sample` applies affine maps to images or volumes.

    `theta` of shape ``(N, 2, 3)`` and the size ``(N, C, H, W)`` give ``(N, H, W, 2)``. For volumes,
    ``(N, 3, 4)`` and ``(N, C, D, H, W)`` give ``(N, D, H, W, 3)``.

    See Also
    --------
    cupyops.affine_grid : The full rules.
    torch.nn.functional.affine_grid : The function that this replaces.

    Examples
    --------
    >>> cupyops.torch.affine_grid(torch.eye(2, 3)[None], (1, 1, 1, 2), align_corners=True)
    tensor([[[[-1.,  0.],
              [ 1.,  0.]]]])
    """
    return call(cupyops.affine_grid, theta, size, align_corners)


@offered
def ms_deform_attn(
    value: Tensor,
    spatial_shapes: Tensor | Sequence[Sequence[Extent] | Tensor] | IntArray,
    sampling_locations: Tensor,
    attention_weights: Tensor,
) -> Tensor:
    """Give each query a weighted sum of samples from several images, as in Deformable DETR.

    `value` of shape ``(N, S, heads, channels)`` gives ``(N, Q, heads * channels)``. S joins the
    pixels of all levels, and `spatial_shapes` holds each level's ``(H, W)``. `sampling_locations`
    is ``(N, Q, heads, levels, points, 2)``, as ``(x, y)`` from 0 to 1, and `attention_weights` is
    ``(N, Q, heads, levels, points)``. Volumes have three sizes and three coordinates.

    See Also
    --------
    cupyops.ms_deform_attn : The full rules.

    Examples
    --------
    >>> value = torch.tensor([1.0, 3.0]).view(1, 2, 1, 1)
    >>> locations = torch.tensor([[0.25, 0.5], [0.5, 0.5]]).view(1, 1, 1, 1, 2, 2)
    >>> weights = torch.tensor([10.0, 1.0]).view(1, 1, 1, 1, 2)
    >>> cupyops.torch.ms_deform_attn(value, torch.tensor([[1, 2]]), locations, weights)
    tensor([[[12.]]])
    """
    return call(
        cupyops.ms_deform_attn, value, spatial_shapes, sampling_locations, attention_weights
    )
