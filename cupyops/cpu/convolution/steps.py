"""Tables of where each term of a sum finds its weight and its input."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cupyops.cpu.convolution.correlation import Correlation, Phase
from cupyops.cpu.convolution.tiling import Tiling

Offsets: TypeAlias = NDArray[np.intp]


class Factor(NamedTuple):
    """Where the weights, or the inputs, of an output's terms lie."""

    taps: list[list[Offsets]]  # for each phase of each axis
    channel_pitch: int


class PhaseSteps(NamedTuple):
    """One phase of each axis, with its steps for a whole block of channels and for a partial one.

    A table has a (left, right) row for each term. Depth is the slowest axis of their order, so that
    the taps in its padding can be left out.
    """

    place: tuple[int, ...]
    axes: tuple[Phase, ...]
    tables: tuple[Offsets, ...]


def in_weights(correlation: Correlation, channel_pitch: int, width: int = 1) -> Factor:
    """Locate the weights, where each takes `width` elements."""
    taps = [[_offsets(phase.weights) * width for phase in axis.phases] for axis in correlation.axes]
    return Factor(taps, channel_pitch * width)


def in_patch(
    correlation: Correlation, tiling: Tiling, channel_pitch: int, width: int = 1
) -> Factor:
    """Locate the inputs, where each cell takes `width` elements."""
    axes = zip(correlation.axes, _cells_of_taps(correlation, tiling), strict=True)
    taps = [[cells[_offsets(phase.taps)] * width for phase in axis.phases] for axis, cells in axes]
    return Factor(taps, channel_pitch * width)


def phase_steps(
    correlation: Correlation,
    channel_block: int,
    left: Factor,
    right: Factor,
    by_columns: bool = False,
) -> list[PhaseSteps]:
    """Tabulate each phase. With `by_columns`, a step stands for all the taps along y."""
    counts = channel_block, correlation.channels % channel_block
    channels: Offsets = np.outer(range(channel_block), [left.channel_pitch, right.channel_pitch])
    steps = []
    for place in itertools.product(*(range(len(axis.phases)) for axis in correlation.axes)):
        phases = tuple(axis.phases[i] for axis, i in zip(correlation.axes, place, strict=True))
        z, y, x = (np.stack([left.taps[a][i], right.taps[a][i]], 1) for a, i in enumerate(place))
        tables = (_all_sums([z, channels[:n], y[:1] if by_columns else y, x]) for n in counts)
        steps.append(PhaseSteps(place, phases, tuple(tables)))
    return steps


def _cells_of_taps(correlation: Correlation, tiling: Tiling) -> list[Offsets]:
    """Give, for each axis, where each of its taps starts in a channel's patch."""
    cells = []
    for i, (axis, unfolding) in enumerate(zip(correlation.axes, tiling.axes, strict=True)):
        hops, line = np.divmod(np.arange(axis.taps), unfolding.lines)
        line_pitch = tiling.line_cells * math.prod(inner.lines for inner in tiling.axes[i + 1 :])
        cells.append(line * line_pitch + hops * unfolding.hop * math.prod(tiling.shape[i + 1 :]))
    return cells


def _offsets(values: range) -> Offsets:
    return np.arange(values.start, values.stop, values.step)


def _all_sums(axes: Sequence[Offsets]) -> Offsets:
    """Add one row of each table, in every way, with the first table slowest."""
    table = axes[0]
    for inner in axes[1:]:
        table = (table[:, None] + inner).reshape(-1, 2)
    return table
