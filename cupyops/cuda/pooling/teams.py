"""The Python side of teams.cuh."""

import math
from typing import Any, NamedTuple

from cupyops.core.arrays import Array
from cupyops.core.geometry import AdaptiveWindow, Window
from cupyops.cuda.pooling.views import HEADERS as VIEW_HEADERS
from cupyops.cuda.pooling.views import View
from cupyops.cuda.runtime.boundary import empty
from cupyops.cuda.runtime.indexing import FULL_CARD, WARP
from cupyops.cuda.runtime.launch import BLOCK, blocks_for
from cupyops.cuda.runtime.planes import Bundles
from cupyops.cuda.runtime.window_axes import Axis, prepare

HEADERS = (*VIEW_HEADERS, "runtime/runs.cuh", "pooling/teams.cuh")

# Fewer taps than this to a thread would not pay for the shuffles that merge a team.
_MIN_TAPS_PER_THREAD = 4
# Likewise for a thread that stores a partial result of its own.
_MIN_TAPS_PER_PART = 8


class Team(NamedTuple):
    """The threads that share a window: along each axis, two to the power of this many.

    Likewise, `close` counts those that are neighbours in a warp.
    """

    z: int
    y: int
    x: int
    close: int
    mergers: int
    paired: bool

    @property
    def parts(self) -> int:
        """How many partial results a team has."""
        return 1 << (self.z + self.y + self.x - self.close)


def is_global(window: Window | AdaptiveWindow) -> bool:
    """Say whether the only window is the whole plane."""
    if window.output != (1, 1, 1):
        return False
    if isinstance(window, AdaptiveWindow):
        return True
    return (window.kernel, window.dilation, window.before) == (window.input, (1, 1, 1), (0, 0, 0))


def flattened(window: Window | AdaptiveWindow) -> Window | AdaptiveWindow:
    """Make a global window one long row, which a team reads without gaps."""
    if not is_global(window):
        return window
    return AdaptiveWindow(window.rank, (1, 1, math.prod(window.input)), window.output)


def form_teams(window: Window | AdaptiveWindow, layout: View, shares: Bundles) -> tuple[Team, int]:
    """Give the smallest team that fills the card and reads in runs, and all teams' threads."""
    windows = prepare(window)
    teams = shares.threads * windows.outputs
    z, y, x = map(most_taps, windows[:3])
    paired = layout.abreast == 1 and _has_pairs(windows.x)
    x = blocks_for(x, 1 + paired)
    size = FULL_CARD // max(teams, 1)
    if shares.abreast.value > 1:  # A warp spans channels, so it has no room for a team.
        fewest_taps, most_close = _MIN_TAPS_PER_PART, 0
    else:
        fewest_taps, most_close = _MIN_TAPS_PER_THREAD, WARP.bit_length() - 1
        # Threads whose windows lie far apart would each read from a cache line of their own.
        spacing = windows.x.input.value // max(windows.x.output.value, 1)
        if spacing > 4:
            size = max(size, min(1 << (blocks_for(spacing, 1 + paired) - 1).bit_length(), WARP))
    bits = max(min(size, z * y * x // fewest_taps), 1).bit_length() - 1
    along_x = min(bits, (x - 1).bit_length())
    along_y = min(bits - along_x, (y - 1).bit_length())
    close = min(bits, most_close)
    mergers = _mergers(1 << (bits - close))
    return Team(bits - along_x - along_y, along_y, along_x, close, mergers, paired), teams << bits


def _has_pairs(axis: Axis) -> bool:
    """Say whether rows, and each window's part of them, start and end at even positions."""
    if axis.adaptive:
        return axis.input.value % max(2 * axis.output.value, 1) == 0
    lengths = (axis.input.value, axis.kernel.value, axis.stride.value, axis.before)
    return axis.dilation.value == 1 and all(length % 2 == 0 for length in lengths)


def _mergers(parts: int) -> int:
    """Leave a block a sector's worth of outputs, unless its threads would then loop for long."""
    return min(max(min(parts // 4, BLOCK // 8), parts // 32, 1), BLOCK)


def most_taps(axis: Axis) -> int:
    """Count the inputs along an axis in the largest window, near enough, and at least one."""
    if axis.adaptive:
        return max(blocks_for(axis.input.value, max(axis.output.value, 1)), 1)
    return max(min(axis.kernel.value, blocks_for(axis.input.value, axis.dilation.value)), 1)


def partial_results(y: Array, team: Team, dtype: Any) -> Array | None:
    """Make room for the partial results, if a team has several."""
    return empty(y, (team.parts, y.size), dtype) if team.parts > 1 else None


def merging_grid(y: Array, team: Team) -> int:
    """Count the blocks that merge the partial results."""
    return blocks_for(y.size * team.mergers)
