"""One description for forward convolution and for each phase of its transpose."""

import itertools
import math
from typing import NamedTuple

from cupyops.geometry import Window


class Axis(NamedTuple):
    """Tap `t` of output `o` reads input ``o * stride + t * dilation + shift``.

    Its weight lies ``weight_first + t * weight_step`` into a filter, and the output is stored at
    ``target_first + o * target_step`` of `target_size`.
    """

    size: int
    outputs: int
    taps: int
    stride: int
    dilation: int
    shift: int
    weight_first: int
    weight_step: int
    target_size: int
    target_first: int = 0
    target_step: int = 1

    def reach(self, outputs: int) -> int:
        """Count the inputs, padding included, that this many consecutive outputs span."""
        return (outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    @property
    def is_pointwise(self) -> bool:
        """Whether each output reads just the input at its own position."""
        unmoved = (self.taps, self.stride, self.shift, self.target_step) == (1, 1, 0, 1)
        return unmoved and self.size == self.outputs == self.target_size


class Correlation(NamedTuple):
    """In each group, `channels` planes go in and `filters` planes come out.

    A filter of `kernel_size` weights joins each pair. The pitches are those of the weight array.
    """

    batch: int
    groups: int
    channels: int
    filters: int
    kernel_size: int
    channel_pitch: int
    filter_pitch: int
    axes: tuple[Axis, ...]


_UNIT_AXIS = Axis(1, 1, 1, 1, 1, 0, 0, 0, 1)


def forward_correlation(
    window: Window, groups: int, batch: int, all_filters: int, channels: int
) -> Correlation:
    """Describe the convolution with weights of shape (all_filters, channels, *kernel)."""
    axes = [
        Axis(
            size=window.input[i],
            outputs=window.output[i],
            taps=window.kernel[i],
            stride=window.stride[i] if window.output[i] > 1 else 1,
            dilation=window.dilation[i] if window.kernel[i] > 1 else 1,
            shift=-window.before[i],
            weight_first=0,
            weight_step=math.prod(window.kernel[i + 1 :]),
            target_size=window.output[i],
        )
        for i in range(3)
    ]
    for _ in range(2):  # longer rows make longer vector loops
        if axes[1].is_pointwise and axes[2].is_pointwise:
            size = axes[1].size * axes[2].size
            axes = [
                _UNIT_AXIS,
                axes[0],
                _UNIT_AXIS._replace(size=size, outputs=size, target_size=size),
            ]
    taps = math.prod(window.kernel)
    return Correlation(
        batch, groups, channels, all_filters // groups, taps, taps, channels * taps, tuple(axes)
    )


def transpose_phases(forward: Correlation) -> tuple[list[Correlation], bool]:
    """Split the transpose of a correlation into correlations of stride one.

    Inputs that are a stride apart meet the same taps, so each such set is one phase. Also say
    whether the phases are complete: an input that meets no tap belongs to none.
    """
    phases = [_axis_phases(axis) for axis in forward.axes]
    complete = all(
        sum(phase.outputs for phase in some) == axis.size
        for some, axis in zip(phases, forward.axes, strict=True)
    )
    swapped = forward._replace(
        channels=forward.filters,
        filters=forward.channels,
        channel_pitch=forward.filter_pitch,
        filter_pitch=forward.channel_pitch,
    )
    return [swapped._replace(axes=axes) for axes in itertools.product(*phases)], complete


def _axis_phases(axis: Axis) -> list[Axis]:
    common = math.gcd(axis.stride, axis.dilation)
    period = axis.stride // common  # taps this far apart serve the same phase
    phases = []
    for first_tap in range(min(axis.taps, period)):
        taps = range(first_tap, axis.taps, period)
        first = (first_tap * axis.dilation + axis.shift) % axis.stride
        phase = Axis(
            size=axis.outputs,
            outputs=len(range(first, axis.size, axis.stride)),
            taps=len(taps),
            stride=1,
            dilation=axis.dilation // common,
            shift=(first - axis.shift - taps[-1] * axis.dilation) // axis.stride,
            weight_first=taps[-1] * axis.weight_step,
            weight_step=-period * axis.weight_step,
            target_size=axis.size,
            target_first=first,
            target_step=axis.stride,
        )
        if phase.outputs:
            phases.append(phase)
    return phases
