"""The input's gradient.

A task owns a band of one level's pixels, for a block of channels. It walks in order through the
tiles of queries that reach its band, and adds only the corners that lie in it. So each pixel gets
its terms in the same order however the bands are cut, and the cut may follow the thread count.
"""

cimport cython
from cython.parallel cimport prange
from libcpp.vector cimport vector
from numpy cimport import_array, ndarray

from cupyops.cpu.runtime.boundary cimport is_double, store
from cupyops.cpu.runtime.channels_last cimport block_width, clear
from cupyops.cpu.runtime.counting cimport block_of, ceil_div, share_of, take_block, take_digit
from cupyops.cpu.runtime.feature_maps cimport (
    Map,
    add_block,
    load_map,
    map_of,
    moved,
    read_block,
    stage_map,
    write_block,
)
from cupyops.cpu.runtime.team cimport Scratch, Team, mine
from cupyops.cpu.sampling.loops cimport (
    LONGEST_TILE, WIDEST_BLOCK, Queries, SamplingLoops, doubles, floats,
)
from cupyops.cpu.sampling.tiles cimport Tile, Tiles, read_queries
from cupyops.cpu.simd.loops cimport Ahead, Index, Span, real

import_array()

cdef enum:
    BAND_BYTES = 1 << 22
    # Scattered queries reach every band, so the bands of a huge image grow instead in size.
    MOST_BANDS_PER_THREAD = 8


cdef struct Band:
    Index level
    Span pixels


@cython.final
cdef class Scatter:
    cdef Tiles tiles
    cdef Team team
    cdef Map gy, gx
    cdef vector[Band] bands
    cdef Span* reaches  # of each tile in each level, unless every level is one band
    cdef Scratch sums, rows

    def __init__(self, Tiles tiles, ndarray gy, ndarray gx):
        self.tiles, self.team, self.gy, self.gx = tiles, tiles.team, map_of(gy), map_of(gx)
        cdef Index width = _padded_width(min(tiles.channels, WIDEST_BLOCK)), longest = 0
        cdef Index i, level, count, pieces
        cdef Span pixels, part
        for level in range(<Index>tiles.levels.size()):
            pixels = tiles.levels[level].pixels
            count = ceil_div(pixels.count * width * sizeof(double), BAND_BYTES)
            count = min(count, MOST_BANDS_PER_THREAD * self.team.threads)
            pieces = self.team.pieces(count * self.owners(), self.team.threads)
            count = min(count * pieces, pixels.count)
            for i in range(count):
                part = share_of(i, count, pixels.count)
                self.bands.push_back(Band(level, Span(pixels.start + part.start, part.count)))
                longest = max(longest, part.count)
        self.sums = self.team.scratch((longest + 1) * width * sizeof(double) // self.team.itemsize)
        self.rows = self.team.lanes(LONGEST_TILE * width, tiles.channels % width)
        if self.bands.size() > tiles.levels.size():
            count = tiles.count() * tiles.levels.size()
            self.reaches = <Span*>self.team.shared(count * sizeof(Span) // self.team.itemsize)

    cdef Index owners(self) noexcept:
        """The tasks for each band."""
        return self.tiles.batch * self.tiles.heads * ceil_div(self.tiles.channels, WIDEST_BLOCK)


cdef inline Index _padded_width(Index channels) noexcept nogil:
    return block_width(2 * channels - 1, WIDEST_BLOCK)


def input_grad(how, positions, weights, gy, gx):
    """Fill `gx`. Both it and `gy` are shaped (N, heads * C, *pixels)."""
    cdef ndarray upstream = load_map(gy), values = stage_map(gx)
    cdef Scatter scatter = Scatter(Tiles(positions, weights, how, gx.shape[1]), upstream, values)
    if is_double(values):
        _scatter(doubles, scatter)
    else:
        _scatter(floats, scatter)
    store(values, gx)


cdef void _scatter(const SamplingLoops[real]* simd, Scatter scatter) noexcept:
    cdef Index i, threads = scatter.team.threads
    if scatter.reaches:
        for i in prange(scatter.tiles.count(), nogil=True, num_threads=threads):
            _find_reaches(simd, scatter, i)
    cdef Index tasks = scatter.owners() * scatter.bands.size()
    for i in prange(tasks, nogil=True, num_threads=threads, schedule="dynamic"):
        _fill_band(simd, scatter, i)


cdef void _find_reaches(
    const SamplingLoops[real]* simd, Scatter scatter, Index number
) noexcept nogil:
    cdef Tile tile = scatter.tiles.find(number)
    cdef Index level, levels = tile.levels.count
    cdef Ahead ahead
    for level in range(levels):
        tile.levels = Span(level, 1)
        scatter.reaches[number * levels + level] = simd.reach(
            scatter.tiles.how, read_queries(simd, scatter.tiles, tile, &ahead)
        )


cdef void _fill_band(const SamplingLoops[real]* simd, Scatter scatter, Index task) noexcept nogil:
    cdef Band band = scatter.bands[take_digit(&task, scatter.bands.size())]
    cdef Span channels = take_block(&task, WIDEST_BLOCK, scatter.tiles.channels), run
    cdef Index head = take_digit(&task, scatter.tiles.heads), width = _padded_width(channels.count)
    cdef Index i, number, per_head = ceil_div(scatter.tiles.queries, scatter.tiles.length)
    cdef double* sums = <double*>mine(scatter.sums)
    cdef real* rows = <real*>mine(scatter.rows)
    cdef Tile tile
    cdef Map part
    cdef Ahead ahead
    cdef Queries[real] queries
    cdef Span reach = band.pixels
    cdef Index stop, cleared = 0
    clear(sums + band.pixels.count * width, width)
    for i in range(per_head):
        number = (task * scatter.tiles.heads + head) * per_head + i
        if scatter.reaches:
            reach = scatter.reaches[number * scatter.tiles.levels.size() + band.level]
        if not _overlap(reach, band.pixels):
            continue
        # Sums that are cleared only when they are reached are then in cache.
        stop = min(reach.start + reach.count - band.pixels.start, band.pixels.count)
        clear(sums + cleared * width, (stop - cleared) * width)
        cleared = max(cleared, stop)
        tile = scatter.tiles.find(number)
        tile.levels = Span(band.level, 1)
        queries = read_queries(simd, scatter.tiles, tile, &ahead)
        part = scatter.tiles.head_of(scatter.gy, tile, tile.queries.start)
        part = moved(part, 0, channels.start, 0)
        read_block(simd, part, channels.count, queries.count, rows, channels.count)
        if i + 1 < per_head:
            add_block(&ahead, moved(part, 0, 0, queries.count), channels.count,
                      scatter.tiles.following(tile).queries.count)
        simd.scatter(scatter.tiles.how, queries, width, rows, channels.count, band.pixels, sums)

    clear(sums + cleared * width, (band.pixels.count - cleared) * width)
    part = moved(scatter.gx, task, head * scatter.tiles.channels, band.pixels.start)
    for i in range(ceil_div(band.pixels.count, LONGEST_TILE)):
        run = block_of(i, LONGEST_TILE, band.pixels.count)
        simd.round_sums(run.count * width, sums + run.start * width, rows)
        write_block(simd, moved(part, 0, channels.start, run.start), channels.count, run.count,
                    rows, width)


cdef inline bint _overlap(Span a, Span b) noexcept nogil:
    return max(a.start, b.start) < min(a.start + a.count, b.start + b.count)
