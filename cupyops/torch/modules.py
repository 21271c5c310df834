"""Modules that take the arguments and state dicts of torchvision's."""

from __future__ import annotations

import math
from typing import ClassVar, NoReturn

import torch

from cupyops.core.arguments import Padding, Size, bounded, sizes
from cupyops.torch import tracers
from cupyops.torch.functions.boxes import roi_align, roi_pool
from cupyops.torch.functions.convolution import deform_conv2d, deform_conv3d
from cupyops.torch.functions.signatures import Boxes


class _Layer(torch.nn.Module):
    settings: ClassVar[tuple[str, ...]]

    def __prepare_scriptable__(self) -> NoReturn:
        tracers.refuse(type(self).__name__, "torch.jit.script")

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self.settings)


class _DeformConv(_Layer):
    rank: ClassVar[int]
    bias: torch.nn.Parameter | None
    settings = (
        "in_channels",
        "out_channels",
        "kernel_size",
        "stride",
        "padding",
        "dilation",
        "groups",
    )

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Padding = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        super().__init__()
        module = type(self).__name__
        counts = {"groups": groups, "in_channels": in_channels, "out_channels": out_channels}
        for name, count in counts.items():
            bounded(module, name, count, [count])
            if count % groups:
                raise ValueError(
                    f"{module}: expected {name} to be a multiple of groups, {groups}, got {count}"
                )
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = sizes(module, "kernel_size", kernel_size, self.rank)
        self.stride = sizes(module, "stride", stride, self.rank)
        self.dilation = sizes(module, "dilation", dilation, self.rank)
        self.padding = (padding,) * self.rank if isinstance(padding, int) else padding
        shape = (out_channels, in_channels // groups, *self.kernel_size)
        self.weight = torch.nn.Parameter(torch.empty(shape))
        self.register_parameter(
            "bias", torch.nn.Parameter(torch.empty(out_channels)) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weight and the bias uniformly from ``±1 / sqrt(fan_in)``."""
        bound = 1 / math.sqrt(math.prod(self.weight.shape[1:]))
        for parameter in self.parameters(recurse=False):
            torch.nn.init.uniform_(parameter, -bound, bound)

    def forward(
        self, input: torch.Tensor, offset: torch.Tensor, mask: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Convolve `input` at the offset positions, and weigh the samples by `mask`."""
        convolve = deform_conv2d if self.rank == 2 else deform_conv3d
        return convolve(
            input, offset, self.weight, self.bias, self.stride, self.padding, self.dilation, mask
        )


class DeformConv2d(_DeformConv):
    """`cupyops.deform_conv2d` with its weight and bias, as in ``torchvision.ops.DeformConv2d``."""

    rank = 2


class DeformConv3d(_DeformConv):
    """`cupyops.deform_conv3d` with its weight and bias. It takes `DeformConv2d`'s arguments."""

    rank = 3


class RoIAlign(_Layer):
    """`cupyops.roi_align` with fixed settings, as in ``torchvision.ops.RoIAlign``."""

    settings = ("output_size", "spatial_scale", "sampling_ratio", "aligned")

    def __init__(
        self, output_size: Size, spatial_scale: float, sampling_ratio: int, aligned: bool = False
    ) -> None:
        super().__init__()
        self.output_size, self.spatial_scale = output_size, spatial_scale
        self.sampling_ratio, self.aligned = sampling_ratio, aligned

    def forward(self, input: torch.Tensor, rois: Boxes) -> torch.Tensor:
        """Give the (K, C, *output_size) averages of each box's bins."""
        return roi_align(
            input, rois, self.output_size, self.spatial_scale, self.sampling_ratio, self.aligned
        )


class RoIPool(_Layer):
    """`cupyops.roi_pool` with fixed settings, as in ``torchvision.ops.RoIPool``."""

    settings = ("output_size", "spatial_scale")

    def __init__(self, output_size: Size, spatial_scale: float) -> None:
        super().__init__()
        self.output_size, self.spatial_scale = output_size, spatial_scale

    def forward(self, input: torch.Tensor, rois: Boxes) -> torch.Tensor:
        """Give the (K, C, *output_size) maxima of each box's bins."""
        return roi_pool(input, rois, self.output_size, self.spatial_scale)
