"""The kernels of normalisation: sum each part, settle each group's terms, and combine."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOAT64, FLOATS, working_dtype
from cupyops.core.normalization import Normalization, arranged, fill_terms
from cupyops.cuda.normalization.views import ABSENT, View, read, staged
from cupyops.cuda.runtime.boundary import clear, empty, load, stage, store
from cupyops.cuda.runtime.indexing import WARP, Divisor, divisor
from cupyops.cuda.runtime.launch import BASICS, BLOCK, Kernel, blocks_for, index_type, variants
from cupyops.cuda.runtime.plans import planned, queue
from cupyops.cuda.runtime.sums import sum_into

_FILES = (
    *BASICS,
    *[f"normalization/{name}" for name in ("tables.cuh", "statistics.cu", "combine.cu")],
)
_SUM_PARTS = Kernel("sum_parts", _FILES, variants(T=FLOATS))
_SETTLE_GROUPS = Kernel("settle_groups", _FILES, variants(T=FLOATS))
_CHANNEL_GRADS = Kernel("channel_grads", _FILES, variants(T=FLOATS))
_COMBINE = Kernel("combine", _FILES, variants(T=FLOATS))
_PIXEL_GRADS = Kernel("pixel_grads", _FILES, variants(T=FLOATS))

# The rows of the tables in tables.cuh.
_SUMS, _TERMS = 5, 7
# The most that a thread adds up in the working dtype.
_PER_THREAD = 32


class Grid(NamedTuple):
    """The sizes of the input and of the tables; see tables.cuh."""

    channels: Divisor
    pixels: Divisor
    parts: Divisor
    images: int
    step: int
    sum_pitch: int
    term_pitch: int
    pooled: bool


class Groups(NamedTuple):
    """What `settle_groups` knows of a group."""

    cells: Divisor
    per_sample: Divisor
    eps: float
    size: float
    paired: bool


class Teams(NamedTuple):
    """Each of `tasks` is shared by ``2**bits`` threads, which are ``2**spacing`` apart."""

    tasks: int
    bits: int
    spacing: int

    @property
    def blocks(self) -> int:
        """The size of the launch."""
        return blocks_for(self.tasks << self.bits)


def _teams(tasks: int, terms: int, side_by_side: int = 1) -> Teams:
    """Give each thread four or more of a task's terms, and neighbours the tasks `side_by_side`."""
    spacing = (min(side_by_side, WARP) - 1).bit_length()
    lanes = min(max(terms // 4, 1), WARP, BLOCK >> spacing)
    return Teams(tasks, lanes.bit_length() - 1, spacing)


def _plan(how: Normalization, interleaved: bool) -> tuple[Grid, Teams]:
    """Cut the images into parts, so that neighbouring threads read neighbouring elements."""
    images, channels, pixels = how.walked(how.sizes)
    teams = _teams(0, pixels, channels if interleaved else 1)
    step = _PER_THREAD << teams.bits
    parts = blocks_for(pixels, step)
    tasks, cells = images * parts * channels, how.cells[0] * channels
    sizes = divisor(channels), divisor(pixels), divisor(parts)
    return Grid(*sizes, images, step, tasks, cells, how.pooled), teams._replace(tasks=tasks)


class _Job:
    """The launches of one call."""

    def __init__(self, how: Normalization, x: Array, g: Array | None) -> None:
        self.how, self.like, self.real = how, x, working_dtype(x.dtype)
        self.x, self.g = read(x, how), read(g, how)
        self.grid, self.teams = _plan(how, self.x.strides.pixel != 1)
        # That bounds the tables, and the threads of any teams.
        self.variant = {"T": x.dtype, "Index": index_type(_TERMS * x.size)}

    def sums(self, weight: Array | None) -> Array:
        sums = empty(self.like, (_SUMS, self.grid.sum_pitch), self.real)
        inputs = (*self.x, *self.g, weight if self.how.per_pixel else None, self.grid, self.teams)
        _SUM_PARTS(inputs, (sums,), grid=self.teams.blocks, **self.variant)
        return sums

    def settle(
        self,
        sums: Array | None,
        outputs: Sequence[Array | None],
        parameters: Sequence[Array | None] = (None, None),
        frozen: Sequence[Array | None] = (None, None),
    ) -> None:
        how, (samples, per_sample, cells) = self.how, self.how.cells
        size, paired = float(how.cell_size * cells), self.g is not ABSENT
        groups = Groups(divisor(cells), divisor(per_sample), how.eps, size, paired)
        count = samples * per_sample
        teams = _teams(count, 1 if how.frozen else self.grid.sum_pitch // count)
        frozen = [load(statistic, FLOAT64) for statistic in frozen]
        parameters = (None, None) if how.per_pixel else parameters
        inputs = (sums, *frozen, *parameters, self.grid, groups, teams)
        _SETTLE_GROUPS(inputs, outputs, grid=teams.blocks, **self.variant)

    def new_terms(self) -> Array:
        return empty(self.like, (_TERMS, *self.how.cells), self.real)

    def combine(
        self, x: View, h: View, terms: Array, parameters: Sequence[Array | None], y: Array
    ) -> None:
        values, (memory, strides) = staged(y, self.how)
        parameters = parameters if self.how.per_pixel else (None, None)
        inputs = (*x, *self.g, *h, terms, *parameters, self.grid, strides.pixel != 1, y.size)
        _COMBINE(inputs, (memory,), grid=blocks_for(y.size), **self.variant)
        store(values, y)

    def channel_grads(self, sums: Array, terms: Array, results: Sequence[Array | None]) -> None:
        channels, totals = self.how.sizes[1], [stage(result) for result in results]
        teams = _teams(channels, self.grid.sum_pitch // channels)
        _CHANNEL_GRADS((sums, terms, self.grid, teams), totals, grid=teams.blocks, **self.variant)
        for values, result in zip(totals, results, strict=True):
            store(values, result)

    def pixel_grads(self, terms: Array, results: Sequence[Array | None]) -> None:
        runs = blocks_for(self.grid.term_pitch, _PER_THREAD)
        partials = empty(self.like, (2, runs, self.how.sizes[2]), FLOAT64)
        count = partials.size // 2
        inputs = (*self.x, *self.g, terms, self.grid, _PER_THREAD, count)
        _PIXEL_GRADS(inputs, (partials,), grid=blocks_for(count), **self.variant)
        for runs_of_one, result in zip(partials, results, strict=True):
            if result is not None:
                sum_into(runs_of_one.reshape(runs, *result.shape), (0,), result)


@planned
def normalize(
    x: Array,
    weight: Array | None,
    bias: Array | None,
    mean: Array | None,
    variance: Array | None,
    how: Normalization,
    y: Array,
    reported: Array | None,
) -> None:
    """Normalise, scale and shift."""
    x, weight, bias, y = arranged(how, x, weight, bias, y)
    job, statistics = _Job(how, x, None), stage(reported)
    terms, moments = job.new_terms(), (None, None) if reported is None else statistics
    sums = None if how.frozen else job.sums(None)
    job.settle(sums, (*moments, None, None, terms), (weight, bias), (mean, variance))
    job.combine(job.x, ABSENT, terms, (weight, bias), y)
    store(statistics, reported)


@planned
def normalize_grads(
    x: Array,
    weight: Array | None,
    gy: Array,
    mean: Array | None,
    variance: Array | None,
    how: Normalization,
    gx: Array | None,
    gw: Array | None,
    gb: Array | None,
) -> None:
    """Give the gradients for which there is a result."""
    if x.size == 0:
        _clear(gw, gb)
        return
    x, weight, gy, gx, gw, gb = arranged(how, x, weight, gy, gx, gw, gb)
    job, of_parameters = _Job(how, x, gy), gw is not None or gb is not None
    terms, weight = job.new_terms(), load(weight)
    sums = job.sums(weight) if of_parameters or not how.frozen else None
    job.settle(sums, (None, None, None, None, terms), (weight, None), (mean, variance))
    if gx is not None:
        job.combine(ABSENT if how.frozen else job.x, ABSENT, terms, (weight, None), gx)
    if of_parameters and how.per_pixel:
        job.pixel_grads(terms, (gw, gb))
    elif of_parameters:
        job.channel_grads(sums, terms, (gw, gb))


@planned
def cell_moments(
    x: Array,
    other: Array,
    how: Normalization,
    mean: Array,
    variance: Array,
    other_mean: Array,
    covariance: Array,
) -> None:
    """Measure each cell, as a group of its own."""
    results = mean, variance, other_mean, covariance
    if x.size == 0:  # a pooled batch of no images
        _clear(*results)
        return
    job = _Job(how._replace(groups=how.sizes[1]), *arranged(how, x, other))
    moments = [stage(result) for result in results]
    job.settle(job.sums(None), (*moments, None))
    for values, result in zip(moments, results, strict=True):
        store(values, result)


@planned
def combine_cells(
    x: Array,
    slope: Array,
    centre: Array | None,
    offset: Array | None,
    first: Array | None,
    first_factor: Array | None,
    second: Array | None,
    second_factor: Array | None,
    how: Normalization,
    y: Array,
) -> None:
    """Add up the operands, each times its cell's factor."""
    x, first, second, y = arranged(how, x, first, second, y)
    job = _Job(how, x, first)
    terms = job.new_terms()
    queue(fill_terms, terms, centre, slope, offset, first_factor, second_factor)
    job.combine(job.x, read(second, how), terms, (None, None), y)


def _clear(*results: Any) -> None:
    for result in results:
        clear(result)
