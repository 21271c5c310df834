"""Sums of floats over any axes, in one launch, or in two where few results have many terms.

CuPy's own would compile for seconds on first use, since they widen the terms.
"""

import math
from typing import Any, NamedTuple

from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOAT64, FLOATS, working_dtype
from cupyops.core.layouts import memory_order
from cupyops.cuda.runtime import allocation
from cupyops.cuda.runtime.boundary import empty, load, stage, store
from cupyops.cuda.runtime.indexing import FULL_CARD, WARP, Divisor, divisor
from cupyops.cuda.runtime.launch import BASICS, BLOCK, Kernel, blocks_for, variants
from cupyops.cuda.runtime.planes import dense
from cupyops.cuda.runtime.plans import planned
from cupyops.cuda.runtime.strided import MOST_LOOPS, Loop, Strided, in_memory, merged, strided

_ADD_UP = Kernel("add_up", (*BASICS, "runtime/strided.cuh", "runtime/sums.cu"), variants(T=FLOATS))

# The fewest terms that pay for a thread, and the most that it takes to save a second launch.
FEWEST_TERMS, MOST_TERMS_UNSPLIT = 8, 32
# The doubles in a sector. Partial totals are read in rows this short, to have more blocks at work.
_PARTIALS_ABREAST = 4


class Sums(NamedTuple):
    """Where each result and its terms lie, and what its total is multiplied and divided by."""

    places: Strided
    starts: Strided
    terms: Strided
    results: int
    length: int
    repeats: float
    divisor: float


class Teams(NamedTuple):
    """How threads share the terms; see sums.cu."""

    lanes: Divisor
    seats: Divisor
    rows: Divisor
    splits: Divisor
    groups: int
    run: int
    blocks: int

    @property
    def threads(self) -> int:
        """The size of a block, in whole warps."""
        working = self.groups * self.rows.value * self.seats.value * self.lanes.value
        return blocks_for(working, WARP) * WARP


def precise_sum(x: Array, axes: tuple[int, ...], count: int | None) -> Array:
    """Sum over axes, which are kept, and divide by any `count`. The device must be current."""
    shape = tuple([1 if axis in axes else size for axis, size in enumerate(x.shape)])
    y = allocation.empty(shape, x.dtype, memory_order(x))
    _sum_operand(x, axes, y, count)
    return y


@planned
def _sum_operand(x: Array, axes: tuple[int, ...], y: Array, count: int | None) -> None:
    # No wider sum hides the order in which doubles are added, so a view of them is copied.
    sum_into(dense(x) if x.dtype == FLOAT64 else x, axes, y, count)


def sum_over(x: Array, axis: int) -> Array:
    """Add up along one axis, which the result lacks."""
    total = empty(x, x.shape[:axis] + x.shape[axis + 1 :])
    sum_into(x, (axis,), total)
    return total


@planned
def sum_into(x: Array, axes: tuple[int, ...], y: Array, count: int | None = None) -> None:
    """Sum over axes, which `y` may keep or lack, divide by any `count`, and round once.

    `x` has the dtype of `y`, or its working dtype, or float64.
    """
    if y.size == 0:
        return
    if y.ndim < x.ndim:
        y = y[tuple(None if axis in axes else slice(None) for axis in range(x.ndim))]
    (source, axes_of_x), (target, axes_of_y) = in_memory(x), in_memory(y)
    # Threads follow the terms, of which there are more than results.
    order = sorted(range(x.ndim), key=lambda axis: -(axes_of_x[axis].stride or x.size))
    kept_axes = [axis for axis in order if axis not in axes]
    places, kept = (merged(each[axis] for axis in kept_axes) for each in (axes_of_y, axes_of_x))
    summed = merged(axes_of_x[axis] for axis in order if axis in axes and axes_of_x[axis].stride)
    if max(map(len, (places, kept, summed))) > MOST_LOOPS or not target.flags.c_contiguous:
        _sum_through_copies(x, axes, y, count)
        return

    repeats = math.prod(x.shape[axis] for axis in axes) / (_count(summed) or 1)
    scale = (repeats, 1.0 if count is None else float(count))

    def launch(teams: Teams, *outputs: Array | None) -> None:
        loops = strided(places), strided(kept), strided(summed)
        sums = Sums(*loops, y.size, _count(summed), *scale)
        inputs = (*_by_dtype(source, y.dtype), sums, teams)
        _ADD_UP(inputs, outputs, grid=teams.blocks, block=teams.threads, T=y.dtype)

    teams = _teams(kept, summed, WARP, may_split=True)
    if (splits := teams.splits.value) > 1:
        partials = empty(y, (splits, y.size), FLOAT64)
        launch(teams, partials, None)
        source, kept, summed = partials, [Loop(y.size, 1)], [Loop(splits, y.size)]
        teams = _teams(kept, summed, _PARTIALS_ABREAST, may_split=False)
    launch(teams, None, target)


def _sum_through_copies(x: Array, axes: tuple[int, ...], y: Array, count: int | None) -> None:
    """Put the kept axes first and in order, so that one loop covers them and one the others."""
    order = sorted(range(x.ndim), key=axes.__contains__)
    values = stage(y)
    summed = tuple(range(x.ndim - len(axes), x.ndim))
    sum_into(load(x.transpose(*order)), summed, values.transpose(*order), count)
    store(values, y)


def _teams(kept: list[Loop], summed: list[Loop], narrowest: int, *, may_split: bool) -> Teams:
    """Put neighbouring threads on neighbouring elements, and use enough of them to fill the card.

    From the innermost, memory holds a run of one result's terms, and then results side by side.
    A row of threads reads at least `narrowest` elements of those, if there are so many.
    """
    results = _count(kept)
    run = min(max(summed[-1].size, 1), WARP) if summed and summed[-1].stride == 1 else 1
    lanes, runs = 1 << (run - 1).bit_length(), blocks_for(_count(summed), run)
    side_by_side = kept[-1].size if kept and run < WARP else 1
    seats = side_by_side if side_by_side * lanes < 2 * narrowest else blocks_for(narrowest, lanes)
    width = seats * lanes

    filling = min(blocks_for(FULL_CARD, results * lanes), blocks_for(runs, FEWEST_TERMS))
    wanted = max(filling, min(runs, narrowest // width), 1)
    rows = min(wanted, BLOCK // width)
    splits = blocks_for(wanted, rows) if may_split and runs > rows * MOST_TERMS_UNSPLIT else 1
    groups = min(BLOCK // (rows * width), blocks_for(results, seats))
    blocks = blocks_for(results, groups * seats) * splits
    return Teams(
        divisor(lanes), divisor(seats), divisor(rows), divisor(splits), groups, run, blocks
    )


def _by_dtype(terms: Array, dtype: Any) -> list[Array | None]:
    """Pass terms to the first of the kernel's three pointers that has their dtype."""
    dtypes = (dtype, working_dtype(dtype), FLOAT64)
    return [terms if i == dtypes.index(terms.dtype) else None for i in range(len(dtypes))]


def _count(loops: list[Loop]) -> int:
    return math.prod(loop.size for loop in loops)
