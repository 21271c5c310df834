"""The passes that read the input: samples, and the gradients of their positions and weights.

A task is a tile of queries. Its vectors lie across the channels if the input has them innermost,
and otherwise across the positions.
"""

cimport cython
from cython.parallel cimport prange
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from numpy cimport import_array, ndarray

from cupyops.cpu.runtime.boundary cimport data, is_double, load, load_channels_last, stage, store
from cupyops.cpu.runtime.counting cimport ceil_div, skewed
from cupyops.cpu.runtime.feature_maps cimport (
    Map,
    add_block,
    is_channels_last,
    is_half,
    load_map,
    map_of,
    moved,
    read_block,
    stage_map,
    write_block,
    write_planes,
)
from cupyops.cpu.runtime.team cimport Scratch, mine
from cupyops.cpu.sampling.loops cimport OUTSIDE, Level, Queries, SamplingLoops, doubles, floats
from cupyops.cpu.sampling.tiles cimport LONGEST_TILE, Tile, Tiles, numbers_of, read_queries
from cupyops.cpu.simd.loops cimport Ahead, Index, real

import_array()

cdef enum:
    LEAD = 8  # rows or slices, which is further than most of a flow's pixels move

ctypedef fused bits:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef enum Job:
    SAMPLES
    GRADS
    LABELS


cdef struct Rectangle:
    # Of samples, or of their gradient, with its rows as the loops take them.
    Map part  # in which a `pixel` is a row, and a `channel` a column
    Index rows, columns
    void* first
    Index pitch


@cython.final
cdef class Gather:
    cdef Tiles tiles
    cdef ndarray x
    cdef Map input, output  # the second is y or gy
    cdef bint across_channels
    cdef bint heads_apart  # whether the input has each head as an image of its own
    cdef bint is_warp  # a grid that reads most of its input
    cdef Scratch zeros  # one pixel
    cdef Scratch spare  # for a tile of an output that the loops cannot take where it lies
    cdef void* gpositions
    cdef void* gweights
    cdef Scratch gposition_planes, gweight_planes

    def __init__(self, x, positions, weights, how, ndarray output, bint across_channels):
        self.tiles = Tiles(positions, weights, how, output.shape[1])
        self.across_channels, self.heads_apart = across_channels, len(x) > len(output)
        self.x = load_channels_last(x) if across_channels else load(x)
        self.input, self.output = map_of(self.x), map_of(output)
        self.is_warp = not how.attention and self.x.size <= 4 * output.size
        self.zeros = self.tiles.team.lanes(self.tiles.channels, True)
        self.spare = self.tiles.team.scratch(skewed(self.tiles.channels) * self.tiles.pitch)

    cdef Map image_of(self, Tile tile) noexcept nogil:
        if self.heads_apart:
            return moved(self.input, tile.image * self.tiles.heads + tile.head, 0, 0)
        return self.tiles.head_of(self.input, tile, 0)

    cdef void ask_for(self, Ahead* ahead, Tile tile) noexcept nogil:
        """Prefetch a tile of the output, and what a gentle warp will soon read of the input."""
        if tile.queries.count == 0:
            return
        add_block(ahead, self.tiles.head_of(self.output, tile, tile.queries.start),
                  self.tiles.channels, tile.queries.count)
        cdef Level* level = self.tiles.levels.data()
        cdef Index pixels = level.pixels.count, queries = self.tiles.queries
        cdef Index first = <Index>(<double>tile.queries.start * pixels / queries)
        first += LEAD * (pixels // level.rulers[self.tiles.how.rank - 1].size)
        if self.is_warp and first < pixels:
            add_block(ahead, moved(self.image_of(tile), 0, 0, first), self.tiles.channels,
                      ceil_div(tile.queries.count * pixels, queries))

    cdef Rectangle rectangle(self, Tile tile) noexcept nogil:
        cdef Map part = self.tiles.head_of(self.output, tile, tile.queries.start)
        cdef Index rows = tile.queries.count, columns = self.tiles.channels
        if not self.across_channels:
            rows, columns, part.pixel, part.channel = columns, rows, part.channel, part.pixel
        if part.channel == 1 and not is_half(part):
            return Rectangle(part, rows, columns, part.first, part.pixel)
        return Rectangle(part, rows, columns, mine(self.spare), skewed(columns))


cdef void _run(Gather gather, Job job) noexcept:
    if is_double(gather.tiles.positions):
        _run_tiles(doubles, gather, job)
    else:
        _run_tiles(floats, gather, job)


cdef void _run_tiles(const SamplingLoops[real]* simd, Gather gather, Job job) noexcept:
    cdef Index i, count = gather.tiles.count()
    for i in prange(count, nogil=True, num_threads=gather.tiles.team.threads, schedule="guided"):
        if job == SAMPLES:
            _sample_tile(simd, gather, gather.tiles.find(i))
        elif job == GRADS:
            _tile_grads(simd, gather, gather.tiles.find(i))
        else:
            _pick_tile(simd, gather, gather.tiles.find(i))


def sample(how, bint across_channels, x, positions, weights, y):
    """Fill `y`. Both it and `x` are shaped (N, heads * C, *pixels)."""
    cdef ndarray values = stage_map(y)
    cdef Gather gather = Gather(x, positions, weights, how, values, across_channels)
    _run(gather, SAMPLES)
    store(values, y)


cdef void _sample_tile(const SamplingLoops[real]* simd, Gather gather, Tile tile) noexcept nogil:
    cdef Ahead ahead
    cdef Queries[real] queries = read_queries(simd, gather.tiles, tile, &ahead)
    cdef Map x = gather.image_of(tile)
    cdef Rectangle y = gather.rectangle(tile)
    gather.ask_for(&ahead, gather.tiles.following(tile) if y.first == y.part.first else tile)
    if gather.across_channels:
        simd.sample_across_channels(gather.tiles.how, queries, y.columns, <real*>x.first, x.pixel,
                                    <real*>mine(gather.zeros), <real*>y.first, y.pitch)
    else:
        simd.sample_across_positions(gather.tiles.how, queries, y.rows, <real*>x.first, x.channel,
                                     <real*>y.first, y.pitch)
    if y.first != y.part.first:
        write_block(simd, y.part, y.columns, y.rows, <real*>y.first, y.pitch)


def query_grads(how, bint across_channels, x, positions, weights, gy, gpositions, gweights):
    """Fill the gradients of the positions and the weights, either of which may be None."""
    cdef ndarray upstream = load_map(gy)
    cdef ndarray of_positions = stage(gpositions), of_weights = stage(gweights)
    cdef Gather gather = Gather(x, positions, weights, how, upstream, across_channels)
    gather.gpositions, gather.gweights = data(of_positions), data(of_weights)
    gather.gposition_planes = gather.tiles.planes_for(of_positions)
    gather.gweight_planes = gather.tiles.planes_for(of_weights)
    _run(gather, GRADS)
    store(of_positions, gpositions)
    store(of_weights, gweights)


cdef void _tile_grads(const SamplingLoops[real]* simd, Gather gather, Tile tile) noexcept nogil:
    cdef Ahead ahead
    cdef Queries[real] queries = read_queries(simd, gather.tiles, tile, &ahead)
    gather.ask_for(&ahead, gather.tiles.following(tile))
    cdef Map x = gather.image_of(tile)
    cdef Rectangle gy = gather.rectangle(tile)
    cdef real* gpositions = <real*>mine(gather.gposition_planes)
    cdef real* gweights = <real*>mine(gather.gweight_planes)
    if gy.first != gy.part.first:
        read_block(simd, gy.part, gy.columns, gy.rows, <real*>gy.first, gy.pitch)
    cdef Index count = tile.queries.count, terms = tile.levels.count * gather.tiles.how.points
    cdef Index rank = gather.tiles.how.rank
    cdef Map to_positions, to_weights
    if gpositions:
        to_positions = numbers_of(gather.tiles, tile, <real*>gather.gpositions, rank)
        add_block(&ahead, to_positions, terms * rank, count)
    if gweights:
        to_weights = numbers_of(gather.tiles, tile, <real*>gather.gweights, 1)
        add_block(&ahead, to_weights, terms, count)
    if gather.across_channels:
        simd.grads_across_channels(gather.tiles.how, queries, gy.columns, <real*>x.first, x.pixel,
                                   <real*>mine(gather.zeros), <real*>gy.first, gy.pitch, gpositions,
                                   gweights)
    else:
        simd.grads_across_positions(gather.tiles.how, queries, gy.rows, <real*>x.first, x.channel,
                                    <real*>gy.first, gy.pitch, gpositions, gweights)
    if gpositions:
        write_planes(simd, to_positions, terms * rank, count, gpositions, queries.pitch)
    if gweights:
        write_planes(simd, to_weights, terms, count, gweights, queries.pitch)


def sample_labels(how, x, positions, y):
    """Fill `y` with the nearest of some integers or bools."""
    cdef ndarray values = stage_map(y)
    cdef Gather gather = Gather(x, positions, None, how, values, is_channels_last(x, how.rank))
    _run(gather, LABELS)
    store(values, y)


cdef void _pick_tile(const SamplingLoops[real]* simd, Gather gather, Tile tile) noexcept nogil:
    cdef unsigned pixels[LONGEST_TILE]
    cdef Ahead ahead
    simd.nearest_pixels(gather.tiles.how, read_queries(simd, gather.tiles, tile, &ahead), pixels)
    cdef Map x = gather.image_of(tile)
    cdef Map y = gather.tiles.head_of(gather.output, tile, tile.queries.start)
    cdef Index count = tile.queries.count, channels = gather.tiles.channels
    if x.itemsize == sizeof(uint8_t):
        _pick[uint8_t](pixels, count, channels, x, y, 0)
    elif x.itemsize == sizeof(uint16_t):
        _pick[uint16_t](pixels, count, channels, x, y, 0)
    elif x.itemsize == sizeof(uint32_t):
        _pick[uint32_t](pixels, count, channels, x, y, 0)
    else:
        _pick[uint64_t](pixels, count, channels, x, y, 0)


cdef void _pick(
    const unsigned* pixels, Index count, Index channels, Map x, Map y, bits zero
) noexcept nogil:
    cdef Index c, j
    cdef const bits* source
    cdef bits* target
    for c in range(channels):
        source, target = <bits*>x.first + c * x.channel, <bits*>y.first + c * y.channel
        for j in range(count):
            target[j * y.pixel] = zero if pixels[j] == OUTSIDE else source[pixels[j] * x.pixel]
