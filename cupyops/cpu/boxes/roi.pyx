"""ROI pooling and ROI align, with vectors across channels.

Each task copies the part of the image that its boxes cover to channels-last, for one block of
channels, and works on that.
"""

from cupyops.cpu.boxes import planewise

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange
from libcpp.vector cimport vector
from numpy cimport PyArray_SIZE, PyArray_TYPE, ndarray

from cupyops.cpu.boxes.bins cimport BinTable
from cupyops.cpu.runtime.boundary cimport (
    advanced,
    data,
    is_double,
    load,
    load_to_add,
    stage,
    stage_as,
    store,
)
from cupyops.cpu.runtime.channels_last cimport (
    Region,
    block_width,
    clear,
    load_pixels,
    pixels_in,
    store_pixels,
)
from cupyops.cpu.runtime.counting cimport share_of, take_digit, volume
from cupyops.cpu.runtime.image_order cimport ImageOrder
from cupyops.cpu.runtime.team cimport Scratch, Team, mine, team_for
from cupyops.cpu.simd.loops cimport Bins, Index, Loops, Span, doubles, floats, real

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
    cdef ndarray bins = load_to_add(gy, terms), images = stage_as(gx, PyArray_TYPE(bins))
    if grid.position_sensitive:
        planewise.spread(table, bins, images)
    elif is_double(images):
        _run(doubles, CropPooling(table, images, bins, None, True))
    else:
        _run(floats, CropPooling(table, images, bins, None, True))
    store(images, gx)


cdef void _pool_boxes(x, boxes, grid, ndarray y, ndarray argmax) except *:
    cdef BinTable table = BinTable(boxes, grid)
    cdef ndarray images = load(x), bins = stage(y)
    # The loops keep an index in a lane like its value's.
    cdef ndarray indices = stage_as(argmax, cnp.NPY_INT64) if is_double(images) else stage(argmax)
    if grid.position_sensitive:
        planewise.average(table, images, bins)
    elif is_double(images):
        _run(doubles, CropPooling(table, images, bins, indices, False))
    elif indices is None or PyArray_TYPE(indices) == cnp.NPY_INT32:
        _run(floats, CropPooling(table, images, bins, indices, False))
    else:
        planewise.search(table, images, bins, indices)
    store(bins, y)
    store(indices, argmax)


@cython.final
cdef class CropPooling:
    """Moves values from the `images` to the `bins`, or back if `backward`."""

    cdef BinTable table
    cdef Team team
    cdef bint backward
    cdef Index channels
    cdef void* images
    cdef void* bins
    cdef void* argmax
    cdef void* weights
    cdef const Index* order
    cdef vector[Span] blocks
    cdef vector[Crop] crops
    cdef vector[Index] first_crop  # of each image
    cdef Scratch pixels, bin_values, bin_indices

    def __init__(self, BinTable table, ndarray images, ndarray bins, ndarray argmax, bint backward):
        self.table, self.backward, self.channels = table, backward, images.shape[1]
        self.images, self.bins, self.argmax = data(images), data(bins), data(argmax)
        self.order = table.images.order
        self.team = team_for(4 * PyArray_SIZE(bins) + backward * PyArray_SIZE(images), images)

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
        if self.argmax:
            self.bin_indices = self.team.scratch(volume(table.count) * width)

    cdef void plan_crops(self, ImageOrder images) except *:
        """Give an image's boxes one crop, or one each if that copies fewer pixels."""
        cdef Index image, i, pieces, apart
        cdef Span boxes, share
        cdef Index tasks = max(images.batch, 1) * self.blocks.size()
        cdef Index wanted = 1 if self.backward else self.team.pieces(tasks, self.team.threads)
        for image in range(images.batch + 1):
            self.first_crop.push_back(self.crops.size())
            boxes = Span(images.starts[image], images.starts[image + 1] - images.starts[image])
            apart = 0
            for i in range(boxes.start, boxes.start + boxes.count):
                apart += pixels_in(self.table.regions[self.order[i]])
            pieces = min(wanted, boxes.count)
            if apart < pixels_in(self.cover(boxes)):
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
    cdef real* indices = <real*>mine(call.bin_indices) if call.argmax else NULL
    cdef Index first = (crop.image * call.channels + block.start) * volume(call.table.size)
    if pixels_in(crop.region):
        load_pixels(simd, <real*>call.images + first, call.table.size, block.count, crop.region,
                    pixels, block.count)

    cdef Index i, count = volume(call.table.count)
    cdef Bins bins
    for i in range(crop.boxes.start, crop.boxes.start + crop.boxes.count):
        bins = call.bins_of(call.order[i], crop.region)
        first = (call.order[i] * call.channels + block.start) * count
        bins.ahead[0] = <real*>call.bins + first
        bins.ahead[1] = advanced(<real*>call.argmax, first)
        if call.table.weighted:
            simd.bin_averages(bins, block.count, call.table.pixels.data(), <real*>call.weights,
                              pixels, values)
        else:
            simd.bin_maxima(bins, block.count, pixels, values, indices)
        simd.transpose(count, block.count, values, block.count, <real*>call.bins + first, count)
        if indices:
            simd.transpose(count, block.count, indices, block.count, <real*>call.argmax + first,
                           count)


cdef void _spread_image(const Loops[real]* simd, CropPooling call, Index task) noexcept nogil:
    cdef Span block = call.blocks[take_digit(&task, call.blocks.size())]
    cdef const Index* size = call.table.size
    cdef real* gx = <real*>call.images + (task * call.channels + block.start) * volume(size)
    cdef real* pixels = <real*>mine(call.pixels)
    cdef real* values = <real*>mine(call.bin_values)
    cdef Index i, j, count = volume(call.table.count)
    cdef real* gy = <real*>call.bins + block.start * count
    cdef Bins bins
    cdef Crop crop
    clear(gx, block.count * volume(size))
    for j in range(call.first_crop[task], call.first_crop[task + 1]):
        crop = call.crops[j]
        if pixels_in(crop.region) == 0:
            continue
        if j == call.first_crop[task]:
            clear(pixels, pixels_in(crop.region) * block.count)
        else:
            load_pixels(simd, gx, size, block.count, crop.region, pixels, block.count)
        for i in range(crop.boxes.start, crop.boxes.start + crop.boxes.count):
            simd.transpose(block.count, count, gy + call.order[i] * call.channels * count, count,
                           values, block.count)
            bins = call.bins_of(call.order[i], crop.region)
            if i + 1 < crop.boxes.start + crop.boxes.count:
                bins.ahead[0] = gy + call.order[i + 1] * call.channels * count
            simd.spread_bins(bins, block.count, call.table.pixels.data(), <real*>call.weights,
                             values, pixels)
        store_pixels(simd, pixels, block.count, block.count, crop.region, gx, size)
