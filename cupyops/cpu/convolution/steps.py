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


class PhaseSteps(NamedTuple):
    """One phase of each axis, with its steps for a whole block of channels and for a partial one.

    A table has a (weight, input) row for each term. Depth is the slowest axis of their order, so
    that the taps in its padding can be left out.
    """

    place: tuple[int, ...]
    axes: tuple[Phase, ...]
    tables: tuple[Offsets, ...]


def phase_steps(
    correlation: Correlation,
    tiling: Tiling,
    channel_block: int,
    patch_pitch: int,
    by_columns: bool = False,
) -> list[PhaseSteps]:
    """Tabulate each phase. With `by_columns`, a step stands for all the taps along y."""
    cells = _cells_of_taps(correlation, tiling)
    counts = channel_block, correlation.channels % channel_block
    channels: Offsets = np.outer(range(channel_block), [correlation.channel_pitch, patch_pitch])
    steps = []
    for place in itertools.product(*(range(len(axis.phases)) for axis in correlation.axes)):
        phases = tuple(axis.phases[i] for axis, i in zip(correlation.axes, place, strict=True))
        z, y, x = (
            np.stack([_offsets(phase.weights), cell[_offsets(phase.taps)]], axis=1)
            for phase, cell in zip(phases, cells, strict=True)
        )
        tables = (_all_sums([z, channels[:n], y[:1] if by_columns else y, x]) for n in counts)
        steps.append(PhaseSteps(place, phases, tuple(tables)))
    return steps


def _cells_of_taps(correlation: Correlation, tiling: Tiling) -> list[Offsets]:
    """Give, for each axis, where each of its taps starts in a channel's patch."""
    cells = []
    for i, (axis, unfolding) in enumerate(zip(correlation.axes, tiling.axes, strict=True)):
        hops, line = np.divmod(np.arange(axis.taps), unfolding.lines)
        line_pitch = tiling.block * math.prod(inner.lines for inner in tiling.axes[i + 1 :])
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
