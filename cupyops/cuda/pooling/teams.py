"""The Python side of teams.cuh."""

from typing import Any, NamedTuple

from cupyops.core.arrays import Array
from cupyops.core.geometry import AdaptiveWindow, Window
from cupyops.cuda.runtime.boundary import empty
from cupyops.cuda.runtime.indexing import FULL_CARD, WARP
from cupyops.cuda.runtime.launch import blocks_for
from cupyops.cuda.runtime.window_axes import Axis, bundles, prepare

# Fewer taps than this to a thread would not pay for the shuffles that merge a team.
_MIN_TAPS_PER_THREAD = 4


class Team(NamedTuple):
    """The threads that share a window: along each axis, two to the power of this many."""

    z: int
    y: int
    x: int


def form_teams(window: Window | AdaptiveWindow, planes: int) -> tuple[Team, int]:
    """Give the smallest team that fills the card and reads in runs, and all teams' threads."""
    windows = prepare(window)
    teams = bundles(planes) * windows.outputs
    z, y, x = map(_most_taps, windows[:3])
    # Threads whose windows lie far apart would each read from a cache line of their own.
    spacing = windows.x.input.value // max(windows.x.output.value, 1)
    size = max(FULL_CARD // max(teams, 1), min(spacing, WARP) if spacing > 4 else 1)
    bits = max(min(size, z * y * x // _MIN_TAPS_PER_THREAD), 1).bit_length() - 1
    along_x = min(bits, (x - 1).bit_length())
    along_y = min(bits - along_x, (y - 1).bit_length())
    return Team(bits - along_x - along_y, along_y, along_x), teams << bits


def _most_taps(axis: Axis) -> int:
    """Count the inputs along an axis in the largest window, near enough, and at least one."""
    if axis.adaptive:
        return max(blocks_for(axis.input.value, max(axis.output.value, 1)), 1)
    return max(min(axis.kernel.value, blocks_for(axis.input.value, axis.dilation.value)), 1)


def partial_results(y: Array, team: Team, dtype: Any) -> Array | None:
    """Make room for each warp's partial result, if a team has several warps."""
    warps = 2 ** sum(team) // WARP
    return empty(y, (y.size, warps), dtype) if warps > 1 else None
