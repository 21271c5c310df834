"""ROI pooling and ROI align, with vectors across channels.

Each task copies the part of the image that its boxes cover to channels-last, for one block of
channels, and works on that. So either layout, and float16, is read and written in place.
"""

import numpy as np

from cupyops.cpu.boxes import planewise

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange
from libcpp.vector cimport vector
from numpy cimport PyArray_SIZE, PyArray_TYPE, ndarray

from cupyops.cpu.boxes.bins cimport BinTable
from cupyops.cpu.runtime.boundary cimport (
    LONGEST_SCATTER,
    is_double,
    load,
    load_to_add,
    stage,
    stage_as,
    store,
)
from cupyops.cpu.runtime.channels_last cimport Region, block_width, clear, pixels_in
from cupyops.cpu.runtime.counting cimport share_of, take_digit, volume
from cupyops.cpu.runtime.feature_maps cimport (
    Map,
    add_block,
    clear_block,
    is_half,
    load_map,
    map_of,
    moved,
    read_block,
    stage_map,
    team_for_map,
    write_block,
)
from cupyops.cpu.runtime.image_order cimport ImageOrder
from cupyops.cpu.runtime.team cimport Scratch, Team, mine
from cupyops.cpu.simd.loops cimport Ahead, Bins, Index, Loops, Span, doubles, floats, real

cnp.import_array()

cdef enum:
    BLOCK_BYTES = 128


cdef struct Crop:
    Index image
    Span boxes  # in the order of ImageOrder
    Region region


def roi_pool(x, boxes, grid, y):
    _pool_boxes(x, boxes, grid, y, None)


def roi_pool_argmax(x, boxes, grid, y, argmax):
    _pool_boxes(x, boxes, grid, y, argmax)


def roi_average(x, boxes, grid, y):
    _pool_boxes(x, boxes, grid, y, None)


def roi_average_transpose(gy, boxes, grid, gx):
    cdef BinTable table = BinTable(boxes, grid)
    # A position-sensitive plane has one bin of each box.
    cdef Index terms = table.images.most if grid.position_sensitive else table.most_terms()
    cdef ndarray bins, images
    if terms > LONGEST_SCATTER:
        bins = load_to_add(gy, terms)
        images = stage_as(gx, PyArray_TYPE(bins))
    else:
        bins, images = load_map(gy), stage_map(gx)
    if grid.position_sensitive:
        planewise.spread(table, bins, images)
    elif is_double(images):
        _run(doubles, CropPooling(table, images, bins, None, True))
    else:
        _run(floats, CropPooling(table, images, bins, None, True))
    store(images, gx)


cdef void _pool_boxes(x, boxes, grid, ndarray y, ndarray argmax) except *:
    cdef BinTable table = BinTable(boxes, grid)
    cdef ndarray bins, indices = None
    if grid.position_sensitive:
        bins = stage_map(y)
        planewise.average(table, load_map(x), bins)
    elif is_double(y):
        # The loops keep an index in a lane like its value's.
        bins = stage_map(y)
        indices = None if argmax is None else np.empty_like(bins, np.int64)
        _run(doubles, CropPooling(table, load_map(x), bins, indices, False))
    elif argmax is None or PyArray_TYPE(argmax) == cnp.NPY_INT32:
        bins, indices = stage_map(y), stage_map(argmax)
        _run(floats, CropPooling(table, load_map(x), bins, indices, False))
    else:
        bins, indices = stage(y), stage(argmax)
        planewise.search(table, load(x), bins, indices)
    store(bins, y)
    store(indices, argmax)


@cython.final
cdef class CropPooling:
    """Moves values from the `images` to the `bins`, or back if `backward`."""

    cdef BinTable table
    cdef Team team
    cdef bint backward
    cdef Index channels
    cdef tuple arrays  # which keep the pointers valid
    cdef Map images, bins, argmax
    cdef void* weights
    cdef const Index* order
    cdef vector[Span] blocks
    cdef vector[Crop] crops
    cdef vector[Index] first_crop  # of each image
    cdef Scratch pixels, bin_values, bin_indices

    def __init__(self, BinTable table, ndarray images, ndarray bins, ndarray argmax, bint backward):
        self.table, self.backward, self.channels = table, backward, images.shape[1]
        self.arrays = images, bins, argmax
        self.images, self.bins, self.argmax = map_of(images), map_of(bins), map_of(argmax)
        self.order = table.images.order
        self.team = team_for_map(4 * PyArray_SIZE(bins) + backward * PyArray_SIZE(images), images)

        cdef Index channel = 0, widest = BLOCK_BYTES // self.team.itemsize
        while channel < self.channels:
            self.blocks.push_back(Span(channel, block_width(self.channels - channel, widest)))
            channel += self.blocks.back().count
        self.plan_crops(table.images)

        cdef Index largest = 0, width = self.blocks[0].count
        for crop in self.crops:
            largest = max(largest, pixels_in(crop.region))
        self.pixels = self.team.scratch(largest * width)
        self.bin_values = self.team.scratch(volume(table.count) * width * (PyArray_SIZE(bins) > 0))
        self.bin_indices = self.bin_values
        if argmax is not None:
            self.bin_indices = self.team.scratch(volume(table.count) * width)

    cdef void plan_crops(self, ImageOrder images) except *:
        """Give an image's boxes one crop, or one each if that copies fewer pixels."""
        cdef Index image, i, pieces, apart
        cdef Span boxes, share
        cdef Index tasks = max(images.batch, 1) * self.blocks.size()
        cdef Index wanted = 1 if self.backward else self.team.pieces(tasks, self.team.threads)
        # Overlapping crops add to each other through the image, which float16 would round.
        cdef bint may_split = not (self.backward and is_half(self.images))
        for image in range(images.batch + 1):
            self.first_crop.push_back(self.crops.size())
            boxes = Span(images.starts[image], images.starts[image + 1] - images.starts[image])
            apart = 0
            for i in range(boxes.start, boxes.start + boxes.count):
                apart += pixels_in(self.table.regions[self.order[i]])
            pieces = min(wanted, boxes.count)
            if may_split and apart < pixels_in(self.cover(boxes)):
                pieces = boxes.count
            for i in range(pieces):
                share = share_of(i, pieces, boxes.count)
                share.start += boxes.start
                self.crops.push_back(Crop(image, share, self.cover(share)))

    cdef Region cover(self, Span boxes) noexcept:
        cdef Region box, whole = Region(Span(0, 0), Span(0, 0), Span(0, 0))
        cdef Index i
        for i in range(boxes.start, boxes.start + boxes.count):
            box = self.table.regions[self.order[i]]
            whole = Region(_union(whole.z, box.z), _union(whole.y, box.y), _union(whole.x, box.x))
        return whole

    cdef Bins bins_of(self, Index box, Region region) noexcept nogil:
        cdef Bins bins
        cdef Index axis
        for axis in range(3):
            bins.count[axis] = self.table.count[axis]
            bins.spans[axis] = self.table.spans_of(box, axis)
        bins.pitch[:] = [region.y.count * region.x.count, region.x.count, 1]
        bins.image_pitch[:] = [self.table.size[1] * self.table.size[2], self.table.size[2], 1]
        bins.origin = -(region.z.start * region.y.count + region.y.start) * region.x.count
        bins.origin -= region.x.start
        bins.ahead[0] = bins.ahead[1] = NULL
        return bins


cdef Span _union(Span a, Span b) noexcept:
    if a.count == 0 or b.count == 0:
        return a if a.count else b
    cdef Index start = min(a.start, b.start)
    return Span(start, max(a.start + a.count, b.start + b.count) - start)


cdef void _run(const Loops[real]* simd, CropPooling call) except *:
    cdef Index i, count = call.table.weights.size()
    call.weights = call.team.shared(count)
    for i in range(count):
        (<real*>call.weights)[i] = <real>call.table.weights[i]

    count = call.blocks.size() * (call.table.images.batch if call.backward else call.crops.size())
    for i in prange(count, nogil=True, num_threads=call.team.threads, schedule="dynamic"):
        if call.backward:
            _spread_image(simd, call, i)
        else:
            _pool_crop(simd, call, i)


cdef void _pool_crop(const Loops[real]* simd, CropPooling call, Index task) noexcept nogil:
    cdef Span block = call.blocks[take_digit(&task, call.blocks.size())]
    cdef Crop crop = call.crops[task]
    cdef real* pixels = <real*>mine(call.pixels)
    cdef real* values = <real*>mine(call.bin_values)
    cdef real* indices = <real*>mine(call.bin_indices) if call.argmax.first else NULL
    _copy_crop(simd, call, crop, block, pixels, False)

    cdef Index i, count = volume(call.table.count)
    cdef Bins bins
    cdef Map y, argmax
    for i in range(crop.boxes.start, crop.boxes.start + crop.boxes.count):
        bins = call.bins_of(call.order[i], crop.region)
        y = moved(call.bins, call.order[i], block.start, 0)
        argmax = moved(call.argmax, call.order[i], block.start, 0)
        bins.ahead[0] = _prefetch_bins(call, y, block.count)
        bins.ahead[1] = _prefetch_bins(call, argmax, block.count)
        if call.table.weighted:
            simd.bin_averages(bins, block.count, call.table.pixels.data(), <real*>call.weights,
                              pixels, values)
        else:
            simd.bin_maxima(bins, block.count, pixels, values, indices)
        write_block(simd, y, block.count, count, values, block.count)
        if indices:
            write_block(simd, argmax, block.count, count, indices, block.count)


cdef inline void* _prefetch_bins(CropPooling call, Map bins, Index channels) noexcept nogil:
    """Give a block of a box's bins to the loops to fetch, if it is one run. Otherwise, fetch it."""
    if (bins.pixel == 1 or channels == call.channels) and not is_half(bins):
        return bins.first
    cdef Ahead ahead
    ahead.restart(1)
    add_block(&ahead, bins, channels, volume(call.table.count))
    ahead.fetch(1)
    return NULL


cdef void _copy_crop(
    const Loops[real]* simd, CropPooling call, Crop crop, Span block, real* pixels, bint back
) noexcept nogil:
    """Copy a block of a crop from its image to `pixels`, or back."""
    cdef const Index* size = call.table.size
    cdef Region region = crop.region
    cdef Index z, y, pixel, rows = region.y.count, count = region.x.count
    cdef Map image
    if pixels_in(region) == 0:
        return
    if count == size[2]:  # whole rows are one run
        rows, count = 1, rows * count
    for z in range(region.z.start, region.z.start + region.z.count):
        for y in range(region.y.start, region.y.start + rows):
            pixel = (z * size[1] + y) * size[2] + region.x.start
            image = moved(call.images, crop.image, block.start, pixel)
            if back:
                write_block(simd, image, block.count, count, pixels, block.count)
            else:
                read_block(simd, image, block.count, count, pixels, block.count)
            pixels += count * block.count


cdef void _spread_image(const Loops[real]* simd, CropPooling call, Index task) noexcept nogil:
    cdef Span block = call.blocks[take_digit(&task, call.blocks.size())]
    cdef real* pixels = <real*>mine(call.pixels)
    cdef real* values = <real*>mine(call.bin_values)
    cdef Index i, j, count = volume(call.table.count)
    cdef Map gy = moved(call.bins, 0, block.start, 0)
    cdef Bins bins
    cdef Crop crop
    clear_block(moved(call.images, task, block.start, 0), block.count, volume(call.table.size))
    for j in range(call.first_crop[task], call.first_crop[task + 1]):
        crop = call.crops[j]
        if pixels_in(crop.region) == 0:
            continue
        if j == call.first_crop[task]:
            clear(pixels, pixels_in(crop.region) * block.count)
        else:
            _copy_crop(simd, call, crop, block, pixels, False)
        for i in range(crop.boxes.start, crop.boxes.start + crop.boxes.count):
            read_block(simd, moved(gy, call.order[i], 0, 0), block.count, count, values,
                       block.count)
            bins = call.bins_of(call.order[i], crop.region)
            if i + 1 < crop.boxes.start + crop.boxes.count:
                bins.ahead[0] = _prefetch_bins(call, moved(gy, call.order[i + 1], 0, 0),
                                               block.count)
            simd.spread_bins(bins, block.count, call.table.pixels.data(), <real*>call.weights,
                             values, pixels)
        _copy_crop(simd, call, crop, block, pixels, True)
