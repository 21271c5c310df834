"""One description for forward convolution and for its transpose."""

import math
from typing import NamedTuple, TypeAlias

from cupyops.core.geometry import Window

# Whether the input has its channels last, and whether the output has. If not, it is C-ordered.
Layouts: TypeAlias = tuple[bool, bool]
PLANES, PIXELS = (False, False), (True, True)


class Phase(NamedTuple):
    """Some of an axis's taps, and where the weight of each lies in a filter."""

    taps: range
    weights: range


class Axis(NamedTuple):
    """Tap `t` of output `o` reads input ``o * stride + t * dilation + shift``.

    An output has one result for each phase, and they are stored side by side. The last output's may
    lie past `target_size`, and are then dropped. Only a strided transpose has several phases.
    """

    size: int
    outputs: int
    taps: int
    stride: int
    dilation: int
    shift: int
    target_size: int
    phases: tuple[Phase, ...]

    def reach(self, outputs: int) -> int:
        """Count the inputs, padding included, that this many consecutive outputs span."""
        return (outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1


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
    layouts: Layouts = PLANES

    @property
    def outputs(self) -> int:
        """The outputs of one filter, in all the images."""
        return self.batch * math.prod(axis.outputs for axis in self.axes)

    @property
    def weights(self) -> int:
        """The elements of the weight array."""
        return self.groups * self.channels * self.filters * self.kernel_size

    @property
    def filter_form(self) -> tuple[int, ...]:
        """What tells the ways apart in which one weight array may be cut into filters."""
        return self.groups, self.filters, self.channel_pitch, self.filter_pitch

    @property
    def phases(self) -> int:
        """The results of one output, for each filter."""
        return math.prod(len(axis.phases) for axis in self.axes)

    @property
    def most_taps(self) -> int:
        """The taps of the phase that has most, and at least one."""
        return math.prod(max(len(phase.taps) for phase in axis.phases) or 1 for axis in self.axes)


def forward_correlation(
    window: Window, groups: int, batch: int, all_filters: int, channels: int
) -> Correlation:
    """Describe the convolution with weights of shape (all_filters, channels, *kernel)."""
    axes = [_forward_axis(window, i) for i in range(3)]
    for _ in range(2):  # longer rows make longer vector loops
        if all(axis == _pointwise(axis.size) for axis in axes[1:]):
            axes = [_pointwise(1), axes[0], _pointwise(axes[1].size * axes[2].size)]
    taps = math.prod(window.kernel)
    return Correlation(
        batch, groups, channels, all_filters // groups, taps, taps, channels * taps, tuple(axes)
    )


def transposed(forward: Correlation) -> Correlation:
    """Describe the transpose of a forward correlation, as one of stride one."""
    return forward._replace(
        channels=forward.filters,
        filters=forward.channels,
        channel_pitch=forward.filter_pitch,
        filter_pitch=forward.channel_pitch,
        axes=tuple(map(_transposed_axis, forward.axes)),
    )


def _pointwise(size: int) -> Axis:
    return Axis(size, size, 1, 1, 1, 0, size, (Phase(range(1), range(1)),))


def _forward_axis(window: Window, i: int) -> Axis:
    taps, weight_step = window.kernel[i], math.prod(window.kernel[i + 1 :])
    return Axis(
        size=window.input[i],
        outputs=window.output[i],
        taps=taps,
        stride=window.stride[i] if window.output[i] > 1 else 1,
        dilation=window.dilation[i] if taps > 1 else 1,
        shift=-window.before[i],
        target_size=window.output[i],
        phases=(Phase(range(taps), range(0, taps * weight_step, weight_step)),),
    )


def _transposed_axis(axis: Axis) -> Axis:
    """Make a phase of each set of inputs that are a stride apart, which meet the same taps."""
    common = math.gcd(axis.stride, axis.dilation)
    period, hop = axis.stride // common, axis.dilation // common  # between a phase's taps, outputs
    met = {}  # for each phase: the first output that it meets, and the weights in that order
    for tap in range(max(axis.taps - period, 0), axis.taps):
        behind, phase = divmod(tap * axis.dilation + axis.shift, axis.stride)
        met[phase] = -behind, axis.phases[0].weights[tap::-period]
    shift = min(first for first, _ in met.values())
    dilation = math.gcd(hop, *(first - shift for first, _ in met.values()))
    phases = [Phase(range(0), range(0))] * axis.stride
    for phase, (first, weights) in met.items():
        start, step = (first - shift) // dilation, hop // dilation
        phases[phase] = Phase(range(start, start + len(weights) * step, step), weights)
    return Axis(
        size=axis.outputs,
        outputs=-(-axis.size // axis.stride),
        taps=max(phase.taps[-1] for phase in phases if phase.taps) + 1,
        stride=1,
        dilation=dilation,
        shift=shift,
        target_size=axis.size,
        phases=tuple(phases),
    )
