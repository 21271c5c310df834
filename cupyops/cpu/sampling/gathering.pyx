"""The passes that read the input: samples, and the gradients of their positions and weights.

A task is a tile of queries. Its vectors lie across the channels if the input has them innermost,
which must then be loaded. Otherwise they lie across the positions, and any array will do.
"""

cimport cython
from cython.parallel cimport prange
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy
from numpy cimport import_array, ndarray

from cupyops.cpu.runtime.boundary cimport data, is_double, is_loaded, rectangle_of, stage, store
from cupyops.cpu.runtime.counting cimport ceil_div, skewed
from cupyops.cpu.runtime.feature_maps cimport (
    Map,
    add_block,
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
from cupyops.cpu.sampling.loops cimport (
    LONGEST_TILE, OUTSIDE, Level, Planes, Queries, SamplingLoops, doubles, floats,
)
from cupyops.cpu.sampling.tiles cimport Tile, Tiles, numbers_of, read_queries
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
    cdef Map input, output  # the second is y or gy
    cdef Planes planes  # of the first image, for vectors across positions
    cdef Index image_bytes
    cdef bint across_channels
    cdef bint heads_apart  # whether the input has each head as an image of its own
    cdef bint is_warp  # a grid that reads most of its input
    cdef Scratch zeros  # one pixel
    cdef Scratch spare  # for a tile of an output that the loops cannot take where it lies
    cdef void* gpositions
    cdef void* gweights
    cdef Scratch gposition_planes, gweight_planes

    def __init__(self, ndarray x, positions, weights, how, ndarray output, bint across_channels):
        self.tiles = Tiles(positions, weights, how, output.shape[1])
        self.across_channels, self.heads_apart = across_channels, len(x) > len(output)
        self.input, self.output = map_of(x), map_of(output)
        self.is_warp = not how.attention and x.size <= 4 * output.size
        if not across_channels:
            self.planes, self.image_bytes = _planes_of(x), x.strides[0]
            self.is_warp &= self.planes.is_plain
        self.zeros = self.tiles.team.lanes(self.tiles.channels, True)
        self.spare = self.tiles.team.scratch(skewed(self.tiles.channels) * self.tiles.pitch)

    cdef Map image_of(self, Tile tile) noexcept nogil:
        if self.heads_apart:
            return moved(self.input, tile.image * self.tiles.heads + tile.head, 0, 0)
        return self.tiles.head_of(self.input, tile, 0)

    cdef Planes planes_of(self, Tile tile) noexcept nogil:
        cdef Planes planes = self.planes
        planes.array.first += tile.image * self.image_bytes
        return planes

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


cdef Planes _planes_of(ndarray x) except *:
    cdef Planes planes
    cdef Index last = x.ndim - 1
    planes.array, planes.count = rectangle_of(x), x.shape[1]
    planes.array.pitch, planes.array.step = x.strides[1], x.strides[last]
    planes.height, planes.width = x.shape[last - 1], x.shape[last]
    planes.slice, planes.row = x.strides[last - 2], x.strides[last - 1]
    planes.is_even = planes.row == planes.width * planes.array.step and (
        x.ndim == 4 or planes.slice == planes.height * planes.row
    )
    planes.is_plain = is_loaded(x, False)
    return planes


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
        simd.sample_across_positions(gather.tiles.how, queries, gather.planes_of(tile),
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
        simd.grads_across_positions(gather.tiles.how, queries, gather.planes_of(tile),
                                    <real*>gy.first, gy.pitch, gpositions, gweights)
    if gpositions:
        write_planes(simd, to_positions, terms * rank, count, gpositions, queries.pitch)
    if gweights:
        write_planes(simd, to_weights, terms, count, gweights, queries.pitch)


def sample_labels(how, x, positions, y):
    """Fill `y` with the nearest of some integers or bools."""
    cdef ndarray values = stage_map(y)
    cdef Gather gather = Gather(x, positions, None, how, values, False)
    _run(gather, LABELS)
    if not x.dtype.isnative:
        values.byteswap(inplace=True)
    store(values, y)


cdef void _pick_tile(const SamplingLoops[real]* simd, Gather gather, Tile tile) noexcept nogil:
    cdef unsigned pixels[LONGEST_TILE]
    cdef Ahead ahead
    cdef Queries[real] queries = read_queries(simd, gather.tiles, tile, &ahead)
    gather.ask_for(&ahead, gather.tiles.following(tile))
    simd.nearest_pixels(gather.tiles.how, queries, pixels)
    cdef Planes x = gather.planes_of(tile)
    cdef Map y = gather.tiles.head_of(gather.output, tile, tile.queries.start)
    if y.itemsize == sizeof(uint8_t):
        _pick[uint8_t](pixels, tile.queries.count, x, y, 0)
    elif y.itemsize == sizeof(uint16_t):
        _pick[uint16_t](pixels, tile.queries.count, x, y, 0)
    elif y.itemsize == sizeof(uint32_t):
        _pick[uint32_t](pixels, tile.queries.count, x, y, 0)
    else:
        _pick[uint64_t](pixels, tile.queries.count, x, y, 0)


cdef void _pick(const unsigned* pixels, Index count, Planes x, Map y, bits zero) noexcept nogil:
    cdef Index c, j
    cdef const char* source
    cdef bits* target
    cdef bits value
    for c in range(x.count):
        source, target = x.array.first + c * x.array.pitch, <bits*>y.first + c * y.channel
        for j in range(count):
            value = zero
            if pixels[j] != OUTSIDE:
                memcpy(&value, source + x.offset_of(pixels[j]), sizeof(bits))
            target[j * y.pixel] = value
