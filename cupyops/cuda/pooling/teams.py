"""The Python side of teams.cuh."""

from typing import Any, NamedTuple

from cupyops.core.arrays import Array
from cupyops.core.geometry import AdaptiveWindow, Window
from cupyops.cuda.runtime.boundary import empty
from cupyops.cuda.runtime.indexing import FULL_CARD, WARP
from cupyops.cuda.runtime.launch import BLOCK, blocks_for
from cupyops.cuda.runtime.planes import Bundles
from cupyops.cuda.runtime.window_axes import Axis, prepare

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

    @property
    def parts(self) -> int:
        """How many partial results a team has."""
        return 1 << (self.z + self.y + self.x - self.close)


def form_teams(window: Window | AdaptiveWindow, shares: Bundles) -> tuple[Team, int]:
    """Give the smallest team that fills the card and reads in runs, and all teams' threads."""
    windows = prepare(window)
    teams = shares.threads * windows.outputs
    z, y, x = map(_most_taps, windows[:3])
    size = FULL_CARD // max(teams, 1)
    if shares.abreast.value > 1:  # A warp spans channels, so it has no room for a team.
        fewest_taps, most_close = _MIN_TAPS_PER_PART, 0
    else:
        fewest_taps, most_close = _MIN_TAPS_PER_THREAD, WARP.bit_length() - 1
        # Threads whose windows lie far apart would each read from a cache line of their own.
        spacing = windows.x.input.value // max(windows.x.output.value, 1)
        size = max(size, min(spacing, WARP) if spacing > 4 else 1)
    bits = max(min(size, z * y * x // fewest_taps), 1).bit_length() - 1
    along_x = min(bits, (x - 1).bit_length())
    along_y = min(bits - along_x, (y - 1).bit_length())
    return Team(bits - along_x - along_y, along_y, along_x, min(bits, most_close)), teams << bits


def _most_taps(axis: Axis) -> int:
    """Count the inputs along an axis in the largest window, near enough, and at least one."""
    if axis.adaptive:
        return max(blocks_for(axis.input.value, max(axis.output.value, 1)), 1)
    return max(min(axis.kernel.value, blocks_for(axis.input.value, axis.dilation.value)), 1)


def partial_results(y: Array, team: Team, dtype: Any) -> Array | None:
    """Make room for the partial results, if a team has several."""
    return empty(y, (y.size, team.parts), dtype) if team.parts > 1 else None


def merging_grid(y: Array, team: Team) -> int:
    """Count the blocks that merge the partial results."""
    return blocks_for(y.size * min(team.parts, BLOCK))
