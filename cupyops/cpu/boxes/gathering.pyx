"""ROI pooling and ROI align, from crops of a bounded size.

Boxes that overlap share a crop. Any other box is cut into pieces of a few bins, each with its own.
Where a piece's samples lie far apart, its crop lists only their pixels. A bin that is too large for
one crop is taken in parts. Only that changes how a sum is grouped, and no thread count affects it.
"""

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy
from libcpp.algorithm cimport nth_element
from libcpp.vector cimport vector
from numpy cimport PyArray_ITEMSIZE, PyArray_SIZE, ndarray

from cupyops.cpu.boxes.bins cimport BinTable
from cupyops.cpu.boxes.crops cimport (
    PIECE_BYTES,
    WIDEST_BLOCK,
    bins_over,
    channel_blocks,
    largest_crop,
    rounded_weights,
)
from cupyops.cpu.boxes.cuboids cimport (
    Cuboid,
    Tiling,
    cuboid,
    half_of,
    halved,
    hull,
    longest_axis,
    nothing,
    size_of,
    tile_at,
    tiling_of,
    whole,
)
from cupyops.cpu.boxes.loops cimport BoxLoops, doubles, floats
from cupyops.cpu.boxes.views cimport (
    View,
    copy_pixels,
    fetch_soon,
    has_channels_inside,
    moved,
    place_of,
    view_of,
)
from cupyops.cpu.runtime.boundary cimport is_double
from cupyops.cpu.runtime.counting cimport share_of, stop_of, take_digit, volume
from cupyops.cpu.runtime.team cimport Scratch, Team, mine, team_for
from cupyops.cpu.simd.loops cimport Bins, Index, Span, element_at, real

cnp.import_array()

cdef enum:
    LISTING_COST = 6  # of fetching one listed pixel, in pixels that are copied by rows
    CROP_COST = 1024  # of having one more crop, in elements that are copied


cdef enum Method:
    COPIED
    LISTED
    IN_PARTS


cdef struct Crop:
    Method method
    Index image
    Span boxes  # of `order`
    Cuboid bins  # of each box
    Cuboid part  # pixels if copied, or else the bins' spans


cdef struct Place:
    Index key, box


cdef bint _is_before(Place a, Place b) noexcept:
    return a.key < b.key


def pool(BinTable table, ndarray x, ndarray y, ndarray argmax):
    """Fill `y` with each bin's average or maximum, as the table says, and `argmax` if given."""
    # The loops keep an index in a lane like its value's.
    if is_double(x) or argmax is not None and PyArray_ITEMSIZE(argmax) == sizeof(double):
        _run(doubles, Gathering(table, x, y, argmax, sizeof(double)))
    else:
        _run(floats, Gathering(table, x, y, argmax, sizeof(float)))


@cython.final
cdef class Gathering:
    cdef BinTable table
    cdef Team team
    cdef View x, y, argmax
    cdef bint has_argmax
    cdef Index piece, room  # the most pixels in a crop for one box, and in one for several
    cdef Index shares  # into which the boxes of a crop are dealt, to keep every thread busy
    cdef vector[Span] blocks
    cdef vector[Place] order
    cdef vector[Crop] crops
    cdef vector[Index] entries  # 0, 1, 2...: a listed crop's stand-in for the table's pixels
    cdef vector[void*] found_parts  # of the tasks for which all threads have pooled them
    cdef void* weights
    cdef Scratch pixels, values, indices

    def __init__(self, BinTable table, ndarray x, ndarray y, ndarray argmax, Index itemsize):
        self.table, self.has_argmax = table, argmax is not None
        self.x, self.y = view_of(x), view_of(y)
        self.argmax = view_of(argmax if self.has_argmax else y)
        self.team = team_for(PyArray_SIZE(y) + x.shape[1] * table.count_terms(), x)
        self.team.itemsize = itemsize
        self.blocks = channel_blocks(x.shape[1], itemsize)
        cdef Index image, width = self.blocks[0].count
        self.piece = PIECE_BYTES // (width * itemsize)
        self.room = largest_crop(table, x, self.team, width)
        self.shares = self.team.pieces(max(table.images.batch, 1) * self.blocks.size(),
                                       self.team.threads)
        for image in range(table.images.batch + 1):  # boxes with no image get zeros
            self.plan_image(image)
        self.allocate(width)

    cdef void plan_image(self, Index image) except *:
        cdef Index i, first = self.order.size()
        cdef vector[Index] alone
        for i in range(self.table.images.starts[image], self.table.images.starts[image + 1]):
            if self.can_share(self.table.images.order[i]):
                self.order.push_back(Place(0, self.table.images.order[i]))
            else:
                alone.push_back(self.table.images.order[i])
        self.group(image, Span(first, self.order.size() - first))
        for i in alone:
            self.order.push_back(Place(0, i))
            self.cut(image, self.order.size() - 1, whole(self.table.count))

    cdef bint can_share(self, Index box) noexcept:
        """Say whether a box's bins can be held at once, and none is a sum that needs parts."""
        cdef Index axis, i, longest, largest = 1
        for axis in range(3 if self.table.weighted else 0):
            longest = 0
            for i in range(self.table.count[axis]):
                longest = max(longest, self.table.spans_of(box, axis)[i].count)
            largest *= longest
        return max(largest, volume(self.table.count)) <= self.piece

    cdef void group(self, Index image, Span boxes) except *:
        """Give boxes one crop if it fits and costs less than one each. Otherwise, halve them."""
        cdef Cuboid bins = whole(self.table.count), cover = self.cover(boxes)
        cdef Index i, box
        cdef double overhead = <double>boxes.count * CROP_COST / self.blocks[0].count, apart = 0
        for i in range(boxes.start, stop_of(boxes)):
            box = self.order[i].box
            apart += min(<double>size_of(self.table.regions[box]), self.listing_cost(box, bins))
        cdef bint pays = size_of(cover) <= apart + overhead
        if pays and size_of(cover) <= self.room:
            self.deal(image, boxes, self.shares)
            return
        if boxes.count == 1 or not pays and apart <= overhead:  # too small to seek clusters
            self.deal(image, boxes, boxes.count)
            return
        cdef Index axis = longest_axis(cover)
        cdef Span along
        for i in range(boxes.start, stop_of(boxes)):
            along = self.table.regions[self.order[i].box].axis[axis]
            self.order[i].key = along.start + stop_of(along)
        cdef Place* first = self.order.data() + boxes.start
        nth_element(first, first + boxes.count // 2, first + boxes.count, _is_before)
        self.group(image, half_of(boxes, False))
        self.group(image, half_of(boxes, True))

    cdef void deal(self, Index image, Span boxes, Index most) except *:
        cdef Index i, shares = min(most, boxes.count)
        cdef Span share
        for i in range(shares):
            share = share_of(i, shares, boxes.count)
            share.start += boxes.start
            if share.count == 1:
                self.cut(image, share.start, whole(self.table.count))
            else:
                self.crops.push_back(Crop(COPIED, image, share, whole(self.table.count),
                                          self.cover(share)))

    cdef Cuboid cover(self, Span boxes) noexcept:
        cdef Cuboid cover = nothing()
        cdef Index i
        for i in range(boxes.start, stop_of(boxes)):
            cover = hull(cover, self.table.regions[self.order[i].box])
        return cover

    cdef double listing_cost(self, Index box, Cuboid bins) noexcept:
        if not self.table.weighted:
            return INFINITY
        return <double>LISTING_COST * size_of(self.table.entries_of(box, bins))

    cdef void cut(self, Index image, Index position, Cuboid bins) except *:
        """Give some of a box's bins one crop if it is small. Otherwise, halve them."""
        cdef Index axis = 0, box = self.order[position].box
        cdef Crop crop = Crop(COPIED, image, Span(position, 1), bins,
                              self.table.region_of(box, bins))
        if self.listing_cost(box, bins) < size_of(crop.part):
            crop.method, crop.part = LISTED, self.table.entries_of(box, bins)
        if max(size_of(crop.part), size_of(bins)) <= self.piece:
            self.crops.push_back(crop)
        elif size_of(bins) == 1:
            crop.method, crop.part = IN_PARTS, self.table.entries_of(box, bins)
            self.crops.push_back(crop)
        else:
            while bins.axis[axis].count == 1:
                axis += 1
            self.cut(image, position, halved(bins, axis, False))
            self.cut(image, position, halved(bins, axis, True))

    cdef void allocate(self, Index width) except *:
        cdef Index i, pixels = 0, bins = 0
        cdef bint lists = False
        for crop in self.crops:
            pixels = max(pixels, self.piece if crop.method == IN_PARTS else size_of(crop.part))
            bins = max(bins, size_of(crop.bins))
            lists |= crop.method != COPIED
        self.entries.resize(self.table.pixels.size() if lists else 0)
        for i in range(<Index>self.entries.size()):
            self.entries[i] = i
        self.pixels = self.team.scratch(pixels * width)
        self.values = self.team.scratch(bins * width)
        if self.has_argmax:
            self.indices = self.team.scratch(bins * width)


cdef void _run(const BoxLoops[real]* simd, Gathering call) except *:
    call.weights = rounded_weights(call.table, call.team, <real*>NULL)
    cdef Index task, tasks = call.crops.size() * call.blocks.size()
    for task in range(tasks if tasks < call.team.threads else 0):
        _share_parts(simd, call, task)
    for task in prange(tasks, nogil=True, num_threads=call.team.threads, schedule="dynamic"):
        _pool_crop(simd, call, task)


cdef void _pool_crop(const BoxLoops[real]* simd, Gathering call, Index task) noexcept nogil:
    cdef void* found = call.found_parts[task] if <size_t>task < call.found_parts.size() else NULL
    cdef Span block = call.blocks[take_digit(&task, call.blocks.size())]
    cdef Crop crop = call.crops[task]
    cdef View y, argmax
    cdef real* values = <real*>mine(call.values)
    cdef real* indices = <real*>mine(call.indices)
    cdef Index i, box
    cdef Bins bins
    if crop.method != IN_PARTS and size_of(crop.part):
        _load(simd, call, moved(call.x, crop.image, block.start), block.count, crop.method,
              crop.part)
    for i in range(crop.boxes.start, stop_of(crop.boxes)):
        box = call.order[i].box
        y, argmax = moved(call.y, box, block.start), moved(call.argmax, box, block.start)
        if crop.method == IN_PARTS:
            _pool_in_parts(simd, call, crop, block, <real*>found)
        else:
            bins = bins_over(call.table, box, crop.bins, crop.part)
            bins.ahead[0] = fetch_soon(y, block.count, crop.bins, sizeof(real))
            if call.has_argmax:
                bins.ahead[1] = fetch_soon(argmax, block.count, crop.bins, sizeof(real))
            _pool_bins(simd, call, bins, block.count, crop.method, values, indices)
        copy_pixels(simd, y, block.count, crop.bins, values, True)
        if call.has_argmax:
            _store_indices(simd, call, argmax, block.count, crop.bins)


cdef void _load(
    const BoxLoops[real]* simd, Gathering call, View x, Index width, Method method, Cuboid part
) noexcept nogil:
    cdef real* pixels = <real*>mine(call.pixels)
    if method == COPIED:
        copy_pixels(simd, x, width, part, pixels, False)
        return
    cdef const Index* listed = call.table.pixels.data()
    cdef const Index* columns = listed + part.axis[2].start
    cdef Index z, y, j, c, count = part.axis[2].count
    cdef const char* row
    for z in range(part.axis[0].start, stop_of(part.axis[0])):
        for y in range(part.axis[1].start, stop_of(part.axis[1])):
            if width > 4 and has_channels_inside(&x):
                for j in range(count):
                    copy_pixels(simd, x, width, cuboid(Span(listed[z], 1), Span(listed[y], 1),
                                                       Span(columns[j], 1)),
                                pixels + j * width, False)
            else:
                for c in range(width):
                    row = place_of(&x, listed[z], listed[y], 0) + c * x.channel
                    for j in range(count):
                        pixels[j * width + c] = <real>element_at[double](
                            row + columns[j] * x.step[2], x.origin.element, x.origin.swapped
                        )
            pixels += count * width


cdef inline void _pool_bins(
    const BoxLoops[real]* simd, Gathering call, Bins bins, Index width, Method method, real* values,
    real* indices,
) noexcept nogil:
    cdef real* pixels = <real*>mine(call.pixels)
    cdef const Index* listed = call.entries.data() if method == LISTED else call.table.pixels.data()
    if call.table.weighted:
        simd.bin_averages(bins, width, listed, <real*>call.weights, pixels, values)
    elif width <= 2:
        simd.thin_maxima(bins, width, pixels, values, indices)
    else:
        simd.bin_maxima(bins, width, pixels, values, indices)


cdef void _share_parts(const BoxLoops[real]* simd, Gathering call, Index task) except *:
    """Have all threads pool the parts of one bin, and keep the results for its own task."""
    cdef Span block = call.blocks[task % call.blocks.size()]
    cdef Crop crop = call.crops[task // call.blocks.size()]
    if crop.method != IN_PARTS:
        return
    cdef Index i, parts = tiling_of(crop.part, call.piece).count
    cdef real* found = <real*>call.team.shared(2 * block.count * parts)
    for i in prange(parts, nogil=True, num_threads=call.team.threads, schedule="guided"):
        _pool_part(simd, call, crop, block, i, found + 2 * block.count * i)
    call.found_parts.resize(task + 1)
    call.found_parts[task] = found


cdef void _pool_in_parts(
    const BoxLoops[real]* simd, Gathering call, Crop crop, Span block, real* found
) noexcept nogil:
    """Pool one bin. Its parts come in C order, so ties and NaN keep their rules."""
    cdef double totals[WIDEST_BLOCK]
    cdef real own[2 * WIDEST_BLOCK]
    cdef real* values = <real*>mine(call.values)
    cdef real* indices = <real*>mine(call.indices)
    cdef real* part
    cdef Index i, c, width = block.count
    for i in range(tiling_of(crop.part, call.piece).count):
        part = found + 2 * width * i if found else &own[0]
        if not found:
            _pool_part(simd, call, crop, block, i, part)
        for c in range(width):
            if i and call.table.weighted:
                totals[c] += part[c]
            elif i == 0 or part[c] > totals[c] or part[c] != part[c]:
                totals[c] = part[c]
                if call.has_argmax:
                    memcpy(indices + c, part + width + c, sizeof(real))
    for c in range(width):
        values[c] = <real>totals[c]


cdef void _pool_part(
    const BoxLoops[real]* simd, Gathering call, Crop crop, Span block, Index number, real* found
) noexcept nogil:
    """Write a value for each channel, and then an index."""
    cdef Tiling parts = tiling_of(crop.part, call.piece)
    cdef Cuboid part, spans = tile_at(&parts, number)
    cdef Method method = COPIED
    cdef Index axis
    for axis in range(3):
        part.axis[axis] = call.table.pixels_of(spans.axis[axis])
    if size_of(part) > size_of(spans):
        method, part = LISTED, spans
    _load(simd, call, moved(call.x, crop.image, block.start), block.count, method, part)
    cdef Bins bins = bins_over(call.table, call.order[crop.boxes.start].box, crop.bins, part)
    for axis in range(3):
        bins.spans[axis] = &spans.axis[axis]
    _pool_bins(simd, call, bins, block.count, method, found,
               found + block.count if call.has_argmax else NULL)


cdef void _store_indices(
    const BoxLoops[real]* simd, Gathering call, View argmax, Index width, Cuboid bins
) noexcept nogil:
    if argmax.itemsize == sizeof(real):
        copy_pixels(simd, argmax, width, bins, <real*>mine(call.indices), True)
        return
    cdef const int64_t* wide = <int64_t*>mine(call.indices)
    cdef int32_t* narrow = <int32_t*>mine(call.values)
    cdef Index i
    for i in range(size_of(bins) * width):
        narrow[i] = <int32_t>wide[i]
    copy_pixels[float](floats, argmax, width, bins, <float*>narrow, True)
