"""The geometry of boxes: which pixels each bin reads along each axis, and with what weights.

It is worked out in the boxes' own precision and in torchvision's order of operations, with no fused
multiply-add, so that every build and both back ends choose the same bins.
"""

cimport cython
from libc.math cimport ceil, floor, isfinite, round
from libc.string cimport memset
from numpy cimport import_array, ndarray

from cupyops.cpu.boxes.cuboids cimport size_of, span_union, whole
from cupyops.cpu.runtime.boundary cimport data, is_double, load_boxes
from cupyops.cpu.runtime.counting cimport ceil_div
from cupyops.cpu.runtime.image_order cimport image_named
from cupyops.cpu.simd.loops cimport real

import_array()

cdef enum:
    MAP_SIDE = 32
    # What a box and a weighted pixel take, with their share of the kernels' plans.
    BOX_BYTES = 256
    ENTRY_BYTES = 32


cdef struct Grid:
    Index rank, batch
    double scale[3]
    Index sampling_ratio  # -1 for bins of whole pixels
    bint aligned, position_sensitive


cdef Grid _read_grid(grid) except *:
    cdef Grid result
    result.rank, result.batch, result.aligned = grid.rank, grid.batch, grid.aligned
    result.scale[0], result.scale[1], result.scale[2] = grid.scale
    result.sampling_ratio = -1 if grid.sampling_ratio is None else grid.sampling_ratio
    result.position_sensitive = grid.position_sensitive
    return result


def find_bad_box(given, grid):
    cdef ndarray boxes = load_boxes(given)
    cdef Grid settings = _read_grid(grid)
    cdef Index k, width = boxes.shape[1]
    cdef bint good
    for k in range(boxes.shape[0]):
        if is_double(boxes):
            good = _is_good(<double*>data(boxes) + k * width, &settings)
        else:
            good = _is_good(<float*>data(boxes) + k * width, &settings)
        if not good:
            return k
    return None


cdef bint _is_good(real* box, const Grid* grid) noexcept nogil:
    cdef Index axis
    for axis in range(3 - grid.rank, 3):
        if not isfinite(_corner(box, grid, axis, 1) - _corner(box, grid, axis, 0)):
            return False
    return box[0] == -1 or image_named(box[0], grid.batch) >= 0


cdef inline real _corner(real* box, const Grid* grid, Index axis, Index end) noexcept nogil:
    """A box's start or end along an array axis, in pixels. Boxes list x first."""
    return box[1 + end * grid.rank + 2 - axis] * <real>grid.scale[axis]


@cython.final
cdef class BinTable:
    """For each box and axis, one span per bin.

    Spans count pixels for `roi_pool`. For the averages the table is `weighted`, and they count
    entries of `pixels` and `weights`, in which a bin's pixels ascend. A box's region holds all the
    pixels that it reads.

    The table takes the first `fewest` boxes, and as many more as fit in about `room` bytes.
    """

    def __init__(self, given, grid, Index room, Index fewest):
        cdef Grid settings = _read_grid(grid)
        self.size[0], self.size[1], self.size[2] = grid.input
        self.count[0], self.count[1], self.count[2] = grid.output
        self.weighted = settings.sampling_ratio >= 0 or settings.position_sensitive
        cdef Index spans = self.count[0] + self.count[1] + self.count[2]
        cdef Index most = max(room // (BOX_BYTES + spans * <Index>sizeof(Span)), fewest)
        cdef ndarray boxes = load_boxes(given[:most])
        self.spans.reserve(boxes.shape[0] * spans)
        if is_double(boxes):
            _add_boxes(self, <double*>data(boxes), boxes.shape[0], &settings, room, fewest)
        else:
            _add_boxes(self, <float*>data(boxes), boxes.shape[0], &settings, room, fewest)
        self.images = ImageOrder(boxes[:len(self)], grid.batch)

    def __len__(self):
        return self.regions.size()

    cdef Index most_terms(self) noexcept:
        """Estimate how many bins read the busiest pixel, on a coarse map of each image."""
        cdef double terms[MAP_SIDE][MAP_SIDE]
        cdef double density, most = 0
        cdef Index image, i, box, y, x
        cdef Span rows, columns
        for image in range(self.images.batch):
            if self.images.starts[image] < self.images.starts[image + 1]:
                memset(terms, 0, sizeof(terms))
            for i in range(self.images.starts[image], self.images.starts[image + 1]):
                box = self.images.order[i]
                if size_of(self.regions[box]) == 0:
                    continue
                density = _pixels_visited(self, box) / size_of(self.regions[box])
                rows = _on_map(self.regions[box].axis[1], self.size[1])
                columns = _on_map(self.regions[box].axis[2], self.size[2])
                for y in range(rows.start, rows.start + rows.count):
                    for x in range(columns.start, columns.start + columns.count):
                        terms[y][x] += max(density, 1.0)
                        most = max(most, terms[y][x])
        return <Index>most

    cdef double count_terms(self) noexcept:
        """Count the pixels of all bins of all boxes, with repeats."""
        cdef double terms = 0
        cdef Index box
        for box in range(<Index>self.regions.size()):
            terms += _pixels_visited(self, box)
        return terms

    cdef Cuboid region_of(self, Index box, Cuboid bins) noexcept nogil:
        """The pixels that some of a box's bins read, and those between them."""
        cdef Index axis, i
        cdef Span pixels
        for axis in range(3):
            pixels = Span(0, 0)
            for i in range(bins.axis[axis].start, stop_of(bins.axis[axis])):
                pixels = span_union(pixels, self.pixels_of(self.spans_of(box, axis)[i]))
            bins.axis[axis] = pixels
        return bins


cdef double _pixels_visited(BinTable table, Index box) noexcept:
    """Count the pixels of all of a box's bins, with repeats."""
    cdef double visits = 1
    cdef Index axis, i, along
    for axis in range(3):
        along = 0
        for i in range(table.count[axis]):
            along += table.spans_of(box, axis)[i].count
        visits *= along
    return visits


cdef inline Span _on_map(Span pixels, Index size) noexcept:
    cdef Index cell = ceil_div(size, MAP_SIDE), first = pixels.start // cell
    return Span(first, ceil_div(pixels.start + pixels.count, cell) - first)


cdef inline Index _bytes_of(BinTable table) noexcept nogil:
    return (table.regions.size() * BOX_BYTES + table.spans.size() * sizeof(Span)
            + table.pixels.size() * ENTRY_BYTES)


cdef int _add_boxes(
    BinTable table, real* boxes, Index count, const Grid* grid, Index room, Index fewest
) except -1:
    cdef real* box
    cdef Index k, axis
    cdef bint usable
    with nogil:
        for k in range(count):
            if k >= fewest and _bytes_of(table) >= room:
                break
            box = boxes + k * (1 + 2 * grid.rank)
            usable = box[0] >= 0 and _is_good(box, grid)
            for axis in range(3):
                if not usable:
                    table.spans.resize(table.spans.size() + table.count[axis], Span(0, 0))
                elif axis < 3 - grid.rank:
                    _add_whole_pixels(table, 0, 1)
                elif grid.sampling_ratio < 0:
                    _add_pixel_bins(table, box, grid, axis)
                else:
                    _add_sampled_bins(table, box, grid, axis)
            table.regions.push_back(table.region_of(k, whole(table.count)))
    return 0


cdef int _add_pixel_bins(BinTable table, real* box, const Grid* grid, Index axis) except -1 nogil:
    cdef double start = round(_corner(box, grid, axis, 0)), end = round(_corner(box, grid, axis, 1))
    cdef double size = table.size[axis], extent = end - start + (not grid.position_sensitive)
    cdef real step = <real>max(extent, 1.0) / <real>table.count[axis]
    cdef Index i
    for i in range(table.count[axis]):
        _add_whole_pixels(table,
                          <Index>min(max(start + floor(<real>i * step), 0.0), size),
                          <Index>min(max(start + ceil(<real>(i + 1) * step), 0.0), size))
    return 0


cdef int _add_whole_pixels(BinTable table, Index first, Index stop) except -1 nogil:
    cdef Index pixel
    table.spans.push_back(Span(table.pixels.size() if table.weighted else first, stop - first))
    if table.weighted:
        for pixel in range(first, stop):
            table.pixels.push_back(pixel)
            table.weights.push_back(1.0 / (stop - first))
    return 0


cdef int _add_sampled_bins(BinTable table, real* box, const Grid* grid, Index axis) except -1 nogil:
    cdef bint centred = grid.aligned or grid.position_sensitive
    cdef real shift = 0.5 * centred, start = _corner(box, grid, axis, 0) - shift
    cdef real extent = _corner(box, grid, axis, 1) - shift - start
    cdef real step = (extent if centred or extent > 1 else <real>1) / <real>table.count[axis]
    cdef real origin, samples = grid.sampling_ratio if grid.sampling_ratio else ceil(step)
    cdef Index i, j, visited, size = table.size[axis]
    cdef double stop, sample, skipped = 0
    for i in range(table.count[axis]):
        table.spans.push_back(Span(table.pixels.size(), 0))
        origin, visited = start + <real>i * step, grid.sampling_ratio
        if not grid.sampling_ratio and samples > 0:
            # Samples are at least half a pixel apart, so few of a huge box's can be in the image.
            skipped = max(floor((-1.0 - origin) / step * samples) - 2, 0.0)
            stop = min(ceil((<double>size - origin) / step * samples) + 2, samples)
            visited = <Index>max(min(stop - skipped, 2.0 * size + 8), 0.0)
        for j in range(visited):
            sample = skipped + (j if step >= 0 else visited - 1 - j)
            _add_sample(table, origin + <real>(sample + 0.5) * step / samples, size, 1.0 / samples)
    return 0


cdef int _add_sample(BinTable table, double position, Index size, double weight) except -1 nogil:
    """Add a linear interpolation to the last bin. Within a pixel of the border, it is clamped."""
    if not -1 <= position <= size:
        return 0
    position = min(max(position, 0.0), size - 1.0)
    cdef Index low = <Index>position
    _add_weight(table, low, (1 - (position - low)) * weight)
    if low + 1 < size:
        _add_weight(table, low + 1, (position - low) * weight)
    return 0


cdef int _add_weight(BinTable table, Index pixel, double weight) except -1 nogil:
    cdef Span* last = &table.spans.back()
    cdef Index j, stop = last.start + last.count
    # Samples ascend, so a pixel that comes again is among the latest.
    for j in range(max(stop - 3, last.start), stop):
        if table.pixels[j] == pixel:
            table.weights[j] += weight
            return 0
    table.pixels.push_back(pixel)
    table.weights.push_back(weight)
    last.count += 1
    return 0
