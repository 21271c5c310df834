"""Weighted sums. One launch tabulates the taps, and each further one applies some axes."""

import math
from typing import Any, NamedTuple

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOAT32, FLOAT64, FLOATS, working_dtype
from cupyops.core.resizing import Axis, Resizing, Rule, as_three
from cupyops.cuda.resizing.axes import (
    HEADERS,
    SECTOR_BYTES,
    index_for,
    prepare,
    shares_of,
    stage_planes,
)
from cupyops.cuda.runtime.boundary import clear, empty, fills, store
from cupyops.cuda.runtime.indexing import WARP, divisor
from cupyops.cuda.runtime.launch import Kernel, blocks_for, variants
from cupyops.cuda.runtime.planes import Stored, loaded, planes_of, stored

_FILES = (*HEADERS, "resizing/tables.cuh")
_TABLE_FILES = (*_FILES, "resizing/tables.cu")
_TOTAL_WEIGHTS = Kernel("total_weights", _TABLE_FILES, variants(Real=[FLOAT64]))
_TABULATE_TAPS = Kernel("tabulate_taps", _TABLE_FILES, variants(Real=[FLOAT32, FLOAT64]))
_RESAMPLE = Kernel(
    "resample",
    (*_FILES, "resizing/resampling.cu"),
    # Between two launches, float16 is kept as float32.
    variants(From=FLOATS[:2], To=FLOATS[:2]) + variants(From=[FLOAT64], To=[FLOAT64]),
)

# All axes go in one launch if that makes at most this many loads per element of the larger array,
MOST_LOADS = 8
# and no thread is left with more taps than this.
MOST_TAPS = 1024


class Table(NamedTuple):
    """Where one axis's taps lie. It has no weights if `taps` is zero."""

    results: int
    taps: int
    first_reach: int
    first_weight: int
    first_total: int
    result_pitch: int
    tap_pitch: int
    copied: bool


class _Taps(NamedTuple):
    reaches: Array
    weights: Array
    tables: list[Table]


@fills(1, channels_last=True)
def resample(x: Array, resizing: Resizing, y: Array) -> None:
    """Add up each result's taps."""
    axes, rank, transposed = as_three(resizing.axes), len(resizing.axes), resizing.transposed
    if x.size == 0:
        clear(y)
        return
    if all(axis.is_copied for axis in axes):
        store(x, y)
        return
    staged = stage_planes(y, rank)
    source, final = loaded(x, rank), stored(staged, rank)
    size = [axis.sizes(transposed)[0] for axis in axes]
    planes, launches = x.size // math.prod(size), _launches(axes, transposed)
    most = planes * math.prod(max(axis.input, axis.output) for axis in axes)
    team = _team(axes[2], transposed) if source.planes.abreast * x.itemsize < SECTOR_BYTES else 1
    longest = max(axis.input + axis.output for axis in axes)
    index = index_for(axes, max(x.size, y.size) * team, most, WARP * longest)
    reaches, weights, tables = _tabulate(x, axes, transposed, team, index)

    for applied in launches:
        height, width = size[1:]
        for k in applied:
            size[k] = tables[k].results
        target = final if applied is launches[-1] else _intermediate(source, planes, size)
        shares, members = shares_of(source, target, size), team if 2 in applied else 1
        used = (table._replace(copied=k not in applied) for k, table in enumerate(tables))
        count = shares.threads * members
        inputs = (*source, height, width, reaches, weights, *used, shares, divisor(members), count)
        _RESAMPLE(
            (*inputs, target.planes),
            (target.array,),
            grid=blocks_for(count),
            From=source.array.dtype,
            To=target.array.dtype,
            Index=index,
        )
        source = target
    store(staged, y)


def _launches(axes: tuple[Axis, ...], transposed: bool) -> list[list[int]]:
    """Give the axes that each launch applies: all at once, or first those that shrink."""
    applied = [k for k, axis in enumerate(axes) if not axis.is_copied]
    read, written = zip(*(axis.sizes(transposed) for axis in axes), strict=True)
    loads = math.prod(written) * math.prod(axis.usual_taps(transposed) for axis in axes)
    most = math.prod(_most_taps(axis, transposed) for axis in axes)
    if loads <= MOST_LOADS * max(math.prod(read), math.prod(written)) and most <= MOST_TAPS:
        return [applied]
    # Neighbouring threads read neighbouring sources along every axis but x, so x gets the fewest.
    return [
        [k] for k in sorted(applied, key=lambda k: (2 - k) * (1 if written[k] > read[k] else -1))
    ]


def _most_taps(axis: Axis, transposed: bool) -> int:
    """Estimate the taps of the result that has the most, which in padding is an edge."""
    if axis.rule == Rule.REPLICATE and transposed:
        return max(-axis.shift, axis.output + axis.shift - axis.input, 0) + 1
    return axis.usual_taps(transposed)


def _team(axis: Axis, transposed: bool) -> int:
    """Count the threads that share a result: about one for each source that is its own."""
    read, written = axis.sizes(transposed)
    apart = min(read / written, axis.usual_taps(transposed), WARP)
    return 1 << max(round(math.log2(apart)), 0)


def _intermediate(source: Stored, planes: int, size: list[int]) -> Stored:
    array, layout = source
    values = empty(array, (planes, *size), working_dtype(array.dtype))
    return Stored(values, planes_of(layout.abreast, math.prod(size)))


def _tabulate(x: Array, axes: tuple[Axis, ...], transposed: bool, team: int, index: Any) -> _Taps:
    tables, reach_count, weight_count, total_count = [], 0, 0, 0
    for k, axis in enumerate(axes):
        results = axis.sizes(transposed)[1]
        taps = 0 if axis.selects else axis.usual_taps(transposed) + 1
        # Neighbouring threads differ in their result along x, unless they are a team.
        pitches = (1, results) if k == 2 and team == 1 else (taps, 1)
        firsts = reach_count, weight_count, total_count
        tables.append(Table(results, taps, *firsts, *pitches, axis.is_copied))
        reach_count += 0 if axis.is_copied else results
        weight_count += results * taps
        total_count += axis.output if axis.antialias else 0

    described, real, totals = (*map(prepare, axes), *tables), working_dtype(x.dtype), None
    if total_count:
        totals = empty(x, (total_count,), FLOAT64)
        grid = blocks_for(WARP * max(axis.output for axis in axes if axis.antialias))
        _TOTAL_WEIGHTS(described, (totals,), grid=grid, Real=FLOAT64, Index=index)
    reaches = empty(x, (reach_count, 4), index)
    weights = empty(x, (weight_count,), real) if weight_count else None
    grid = blocks_for(max(t.results * max(t.taps, 1) for t in tables if not t.copied))
    inputs = (totals, *described, np.bool_(transposed))
    _TABULATE_TAPS(inputs, (reaches, weights), grid=grid, Real=real, Index=index)
    return _Taps(reaches, weights, tables)
