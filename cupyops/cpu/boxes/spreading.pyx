"""The transpose of ROI align.

A task owns a band of an image, for one block of channels. It sums in crops that do not overlap,
through the boxes that reach each. A pixel's terms come box by box and bin by bin, wherever the cuts
fall, so they cannot change a bit.
"""

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange
from libcpp.vector cimport vector
from numpy cimport PyArray_SIZE, ndarray

from cupyops.cpu.boxes.bins cimport BinTable
from cupyops.cpu.boxes.crops cimport (
    PIECE_BYTES,
    bins_over,
    channel_blocks,
    largest_crop,
    rounded_weights,
)
from cupyops.cpu.boxes.cuboids cimport (
    Cuboid,
    Tiling,
    halved,
    hull,
    longest_axis,
    nothing,
    overlap,
    size_of,
    span_union,
    tile_at,
    tiling_of,
    whole,
)
from cupyops.cpu.boxes.views cimport View, clear_tile, copy_pixels, fetch_soon, moved, view_of
from cupyops.cpu.runtime.boundary cimport LONGEST_SCATTER, is_double
from cupyops.cpu.runtime.channels_last cimport clear
from cupyops.cpu.runtime.counting cimport ceil_div, stop_of, take_digit, volume
from cupyops.cpu.runtime.team cimport Scratch, Team, mine, team_for
from cupyops.cpu.simd.loops cimport Bins, Index, Loops, Span, doubles, floats, real

cnp.import_array()

cdef enum:
    SMALL_CROP = 256  # pixels, which are not worth cutting
    BANDS_PER_THREAD = 4  # where threads share a channel, since boxes may crowd in one band


cdef struct Crop:
    Cuboid part
    Span boxes  # of `order`


def spread(BinTable table, ndarray gy, ndarray gx, bint adds):
    """Fill `gx` with the transpose of the table's averages, or add that with one rounding."""
    if adds or is_double(gx) or table.most_terms() > LONGEST_SCATTER:
        _run(doubles, Spreading(table, gy, gx, adds, sizeof(double)))
    else:
        _run(floats, Spreading(table, gy, gx, adds, sizeof(float)))


@cython.final
cdef class Spreading:
    cdef BinTable table
    cdef Team team
    cdef View gy, gx
    cdef bint adds
    cdef Index piece  # the most bins that are held at once
    cdef Tiling bands
    cdef vector[Span] blocks
    cdef vector[Index] order
    cdef vector[Crop] crops
    cdef vector[Index] first_crop  # of each band of each image, and then the count
    cdef void* weights
    cdef Scratch pixels, values, spans

    def __init__(self, BinTable table, ndarray gy, ndarray gx, bint adds, Index itemsize):
        self.table, self.gy, self.gx, self.adds = table, view_of(gy), view_of(gx), adds
        self.team = team_for(PyArray_SIZE(gx) + gx.shape[1] * table.count_terms(), gx)
        self.team.itemsize = itemsize
        self.blocks = channel_blocks(gx.shape[1], itemsize)
        cdef Index width = self.blocks[0].count, tasks = table.images.batch * self.blocks.size()
        cdef Index room = largest_crop(table, gx, self.team, width), largest = 0
        if tasks < self.team.threads:
            room = min(room, ceil_div(volume(table.size) * tasks,
                                      BANDS_PER_THREAD * self.team.threads))
        self.bands = tiling_of(whole(table.size), room)
        self.plan_crops()

        for crop in self.crops:
            largest = max(largest, size_of(crop.part))
        self.piece = min(PIECE_BYTES // (width * itemsize), volume(table.count))
        self.pixels = self.team.scratch(largest * width)
        self.values = self.team.scratch(self.piece * width)
        cdef Index spans = (table.count[0] + table.count[1] + table.count[2]) * (largest > 0)
        self.spans = self.team.scratch(spans * sizeof(Span) // itemsize)

    cdef void plan_crops(self) except *:
        cdef const Index* starts = self.table.images.starts
        cdef Index image, band
        self.order.assign(self.table.images.order,
                          self.table.images.order + starts[self.table.images.batch])
        for image in range(self.table.images.batch):
            for band in range(self.bands.count):
                self.first_crop.push_back(self.crops.size())
                self.cut(tile_at(&self.bands, band),
                         Span(starts[image], starts[image + 1] - starts[image]))
        self.first_crop.push_back(self.crops.size())

    cdef void cut(self, Cuboid part, Span candidates) except *:
        """Give the boxes in a part of an image one crop, or halve that if it is mostly empty."""
        cdef Span boxes = Span(self.order.size(), 0)
        cdef Cuboid reached, cover = nothing()
        cdef Index i, box
        cdef double apart = 0
        for i in range(candidates.start, stop_of(candidates)):
            box = self.order[i]
            reached = overlap(self.table.regions[box], part)
            if size_of(reached):
                self.order.push_back(box)
                boxes.count += 1
                cover, apart = hull(cover, reached), apart + size_of(reached)
        if size_of(cover) > 2 * apart + SMALL_CROP:
            self.cut(halved(cover, longest_axis(cover), False), boxes)
            self.cut(halved(cover, longest_axis(cover), True), boxes)
        elif boxes.count:
            self.crops.push_back(Crop(cover, boxes))


cdef void _run(const Loops[real]* simd, Spreading call) except *:
    call.weights = rounded_weights(call.table, call.team, <real*>NULL)
    cdef Index task, tasks = call.table.images.batch * call.bands.count * call.blocks.size()
    for task in prange(tasks, nogil=True, num_threads=call.team.threads, schedule="dynamic"):
        _fill_band(simd, call, task)


cdef void _fill_band(const Loops[real]* simd, Spreading call, Index task) noexcept nogil:
    cdef Span block = call.blocks[take_digit(&task, call.blocks.size())]
    cdef Cuboid band = tile_at(&call.bands, task % call.bands.count)
    cdef View gx = moved(call.gx, task // call.bands.count, block.start)
    cdef real* pixels = <real*>mine(call.pixels)
    cdef Index i, j, first = call.first_crop[task], stop = call.first_crop[task + 1]
    cdef Crop crop
    if not call.adds and (first == stop or size_of(call.crops[first].part) < size_of(band)):
        clear_tile(gx, block.count, band)
    for i in range(first, stop):
        crop = call.crops[i]
        if call.adds:
            copy_pixels(simd, gx, block.count, crop.part, pixels, False)
        else:
            clear(pixels, size_of(crop.part) * block.count)
        for j in range(crop.boxes.start, stop_of(crop.boxes)):
            _spread_box(simd, call, crop.part, block, call.order[j],
                        call.order[min(j + 1, stop_of(crop.boxes) - 1)])
        copy_pixels(simd, gx, block.count, crop.part, pixels, True)


cdef void _spread_box(
    const Loops[real]* simd, Spreading call, Cuboid crop, Span block, Index box, Index next_box
) noexcept nogil:
    cdef Bins bins = bins_over(call.table, box, whole(call.table.count), crop), some = bins
    cdef Cuboid tile, reaching = _clip(call, &bins, call.table.regions[box], crop)
    cdef Tiling tiles = tiling_of(reaching, call.piece)
    cdef real* values = <real*>mine(call.values)
    cdef Index i, axis
    for i in range(tiles.count):
        tile = tile_at(&tiles, i)
        copy_pixels(simd, moved(call.gy, box, block.start), block.count, tile, values, False)
        for axis in range(3):
            some.count[axis] = tile.axis[axis].count
            some.spans[axis] = bins.spans[axis] + tile.axis[axis].start
        if next_box != box:
            some.ahead[0] = fetch_soon(moved(call.gy, next_box, block.start), block.count, tile,
                                       sizeof(real))
        simd.spread_bins(some, block.count, call.table.pixels.data(), <real*>call.weights, values,
                         <real*>mine(call.pixels))


cdef Cuboid _clip(Spreading call, Bins* bins, Cuboid region, Cuboid crop) noexcept nogil:
    """Shorten the bins' spans to a crop, and say which bins still reach it."""
    cdef Cuboid reaching = whole(bins.count), inside = overlap(region, crop)
    cdef Span* spans = <Span*>mine(call.spans)
    cdef Index axis, i
    for axis in range(3):
        if inside.axis[axis].count == region.axis[axis].count:
            continue
        reaching.axis[axis] = Span(0, 0)
        for i in range(bins.count[axis]):
            spans[i] = call.table.clipped(bins.spans[axis][i], crop.axis[axis])
            reaching.axis[axis] = span_union(reaching.axis[axis], Span(i, spans[i].count > 0))
        bins.spans[axis] = spans
        spans += bins.count[axis]
    return reaching
