"""Region pooling, overlap and suppression of boxes, on tensors."""

from __future__ import annotations

from torch import Tensor

import cupyops
from cupyops.core.arguments import Int, Real
from cupyops.torch.adapter import call, offered
from cupyops.torch.functions.signatures import Boxes, Scale, Size


@offered
def roi_pool(input: Tensor, boxes: Boxes, output_size: Size, spatial_scale: Scale = 1.0) -> Tensor:
    """Cut each box into bins of whole pixels, and take each bin's maximum.

    ``(N, C, H, W)`` or ``(N, C, D, H, W)`` gives ``(K, C, *output_size)``. `boxes` is ``(K, 5)``,
    with rows ``(image, x1, y1, x2, y2)``, or a list of one ``(L, 4)`` tensor of corners per image.
    For volumes the corners are ``(x1, y1, z1, x2, y2, z2)``. Boxes get no gradient.

    See Also
    --------
    cupyops.roi_pool : The full rules.
    torchvision.ops.roi_pool : The function that this replaces.

    Examples
    --------
    >>> x = torch.arange(16.0).view(1, 1, 4, 4)
    >>> cupyops.torch.roi_pool(x, torch.tensor([[0, 0, 0, 3, 1]]), (1, 2))
    tensor([[[[5., 7.]]]])
    """
    return call(cupyops.roi_pool, input, boxes, output_size, spatial_scale)


@offered
def roi_align(
    input: Tensor,
    boxes: Boxes,
    output_size: Size,
    spatial_scale: Scale = 1.0,
    sampling_ratio: Int = -1,
    aligned: bool = False,
) -> Tensor:
    """Cut each box into bins, and average evenly spaced, interpolated samples in each.

    ``(N, C, H, W)`` or ``(N, C, D, H, W)`` gives ``(K, C, *output_size)``, for K `boxes` as in
    `roi_pool`. With `aligned`, pixel ``i`` spans ``[i, i + 1]``, as in Detectron2.

    See Also
    --------
    cupyops.roi_align : The full rules.
    torchvision.ops.roi_align : The function that this replaces.

    Examples
    --------
    >>> x = torch.arange(16.0).view(1, 1, 4, 4)
    >>> cupyops.torch.roi_align(x, [torch.tensor([[0, 0, 4, 2]])], (1, 2), aligned=True)
    tensor([[[[2.5000, 4.5000]]]])
    """
    return call(
        cupyops.roi_align, input, boxes, output_size, spatial_scale, sampling_ratio, aligned
    )


@offered
def ps_roi_pool(
    input: Tensor, boxes: Boxes, output_size: Size, spatial_scale: Scale = 1.0
) -> Tensor:
    """Cut each box into bins of whole pixels, and average each bin in a channel of its own.

    ``(N, C * bins, H, W)`` gives ``(K, C, *output_size)``, for K `boxes` as in `roi_pool`. ``bins``
    is the product of `output_size`.

    See Also
    --------
    cupyops.ps_roi_pool : The full rules.
    torchvision.ops.ps_roi_pool : The function that this replaces.

    Examples
    --------
    >>> x = torch.tensor([1.0, 2.0]).view(1, 2, 1, 1).expand(1, 2, 4, 4)
    >>> cupyops.torch.ps_roi_pool(x, torch.tensor([[0, 0, 0, 4, 4]]), (1, 2))
    tensor([[[[1., 2.]]]])
    """
    return call(cupyops.ps_roi_pool, input, boxes, output_size, spatial_scale)


@offered
def ps_roi_align(
    input: Tensor,
    boxes: Boxes,
    output_size: Size,
    spatial_scale: Scale = 1.0,
    sampling_ratio: Int = -1,
) -> Tensor:
    """Sample as aligned `roi_align` does, from the channels that `ps_roi_pool` reads.

    ``(N, C * bins, H, W)`` gives ``(K, C, *output_size)``, for K `boxes` as in `roi_pool`. ``bins``
    is the product of `output_size`.

    See Also
    --------
    cupyops.ps_roi_align : The full rules.
    torchvision.ops.ps_roi_align : The function that this replaces.

    Examples
    --------
    >>> x = torch.tensor([1.0, 2.0]).view(1, 2, 1, 1).expand(1, 2, 4, 4)
    >>> cupyops.torch.ps_roi_align(x, torch.tensor([[0, 0, 0, 4, 4]]), (1, 2))
    tensor([[[[1., 2.]]]])
    """
    return call(cupyops.ps_roi_align, input, boxes, output_size, spatial_scale, sampling_ratio)


@offered
def box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """Find the intersection over union of every pair of boxes.

    ``(K, 4)`` and ``(L, 4)`` give ``(K, L)``. Rows are ``(x1, y1, x2, y2)``, or for volumes
    ``(x1, y1, z1, x2, y2, z2)``. There is no gradient, so detach boxes that require one.

    See Also
    --------
    cupyops.box_iou : The full rules.
    torchvision.ops.box_iou : The function that this replaces.

    Examples
    --------
    >>> others = torch.tensor([[0, 0, 2, 1], [2, 2, 3, 3]])
    >>> cupyops.torch.box_iou(torch.tensor([[0, 0, 2, 2]]), others)
    tensor([[0.5000, 0.0000]])
    """
    return call(cupyops.box_iou, boxes1, boxes2)


@offered
def nms(boxes: Tensor, scores: Tensor, iou_threshold: Real) -> Tensor:
    """Keep the boxes that no better kept box overlaps by more than a threshold.

    `boxes` of shape ``(K, 4)`` or ``(K, 6)``, as in `box_iou`, and `scores` of shape ``(K,)`` give
    the int64 indices of the rows that are kept, best first.

    See Also
    --------
    cupyops.nms : The full rules.
    torchvision.ops.nms : The function that this replaces.

    Examples
    --------
    >>> boxes = torch.tensor([[0, 0, 10, 10], [1, 0, 11, 10], [20, 20, 30, 30]])
    >>> cupyops.torch.nms(boxes, torch.tensor([0.6, 0.9, 0.3]), 0.5)
    tensor([1, 2])
    """
    return call(cupyops.nms, boxes, scores, iou_threshold)


@offered
def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: Real) -> Tensor:
    """Apply `nms` to each class of boxes by itself.

    `idxs` has shape ``(K,)``, and holds each box's class. The result is the int64 indices of the
    rows that are kept, of all classes, best first.

    See Also
    --------
    cupyops.batched_nms : The full rules.
    torchvision.ops.batched_nms : The function that this replaces.

    Examples
    --------
    >>> boxes = torch.tensor([[0, 0, 10, 10], [1, 0, 11, 10], [0, 1, 10, 11]])
    >>> scores, classes = torch.tensor([0.6, 0.9, 0.3]), torch.tensor([7, 7, 2])
    >>> cupyops.torch.batched_nms(boxes, scores, classes, 0.5)
    tensor([1, 2])
    """
    return call(cupyops.batched_nms, boxes, scores, idxs, iou_threshold)
