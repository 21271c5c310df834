"""Position-sensitive ROI operators, which work on one channel plane at a time.

Each bin has a channel of its own, so vectors across channels gain little.
"""

from cython.parallel cimport prange
from numpy cimport PyArray_NBYTES, PyArray_SIZE, import_array, ndarray

from cupyops.cpu.boxes.bins cimport BinTable
from cupyops.cpu.boxes.cuboids cimport Cuboid, Tiling, size_of, take_tile, tiling_of, whole
from cupyops.cpu.boxes.views cimport (
    View,
    copy_planes,
    has_channels_inside,
    is_plain,
    moved,
    place_of,
    view_of,
)
from cupyops.cpu.runtime.boundary cimport LONGEST_SCATTER, is_double
from cupyops.cpu.runtime.channels_last cimport clear
from cupyops.cpu.runtime.counting cimport (
    ceil_div,
    share_of,
    skewed,
    stop_of,
    take_block,
    take_digit,
    volume,
)
from cupyops.cpu.runtime.room cimport room_for
from cupyops.cpu.runtime.team cimport Scratch, Team, mine, team_for
from cupyops.cpu.simd.loops cimport Half, Index, Loops, Span, doubles, element_at, floats, real

import_array()

cdef enum:
    # A task takes a run of planes: this many, or fewer if they have more than RUN_ELEMENTS.
    RUN_PLANES = 16
    RUN_ELEMENTS = 1 << 17
    COPIES_PER_TERM = 4  # pixels that can be copied for the cost of reading one awkwardly


cdef struct Visit:
    View images, bins
    Index channels, run
    Index room  # elements in a run of copies
    Index shares  # of an image's boxes, going forward
    Tiling bands  # of an image, going back
    bint adds  # to the image, going back
    Scratch copies


cdef Team _prepare(
    Visit* call, BinTable table, ndarray images, ndarray bins, Index itemsize, double work
):
    call.images, call.bins, call.channels = view_of(images), view_of(bins), images.shape[1]
    cdef Team team = team_for(work + PyArray_SIZE(bins), images)
    cdef Index plane = volume(table.size), run = min(RUN_PLANES, call.channels)
    call.room = room_for(run * plane * itemsize, PyArray_NBYTES(images), team.threads) // itemsize
    call.room = min(call.room, RUN_ELEMENTS)
    call.run, call.copies = min(max(call.room // plane, 1), run), Scratch(NULL, 0, False)
    team.itemsize = itemsize
    return team


cdef inline double _count_terms(BinTable table, ndarray bins) noexcept:
    return table.count_terms() * bins.shape[1]


cdef inline bint _has_plain_rows(const View* images, Index itemsize) noexcept:
    return is_plain(images, itemsize) and not has_channels_inside(images)


def average(BinTable table, ndarray x, ndarray y):
    """Fill `y` with position-sensitive averages."""
    if is_double(x):
        _average(doubles, table, x, y)
    else:
        _average(floats, table, x, y)


cdef void _average(const Loops[real]* simd, BinTable table, ndarray x, ndarray y) except *:
    cdef Visit call
    cdef double terms = _count_terms(table, y)
    cdef Team team = _prepare(&call, table, x, y, sizeof(real), terms)
    cdef Index task, plane = volume(table.size), runs = ceil_div(call.channels, call.run)
    if plane <= call.room and PyArray_SIZE(x) < COPIES_PER_TERM * terms:
        if not _has_plain_rows(&call.images, sizeof(real)):
            call.copies = team.scratch(call.run * skewed(plane))
    call.shares = team.pieces(max(table.images.batch, 1) * runs, team.threads)
    cdef Index tasks = (table.images.batch + 1) * runs * call.shares  # boxes with no image too
    cdef int threads = team.threads
    for task in prange(tasks, nogil=True, num_threads=threads, schedule="dynamic"):
        _average_run(simd, table, &call, task)


cdef void _average_run(
    const Loops[real]* simd, BinTable table, const Visit* call, Index task
) noexcept nogil:
    cdef Index share = take_digit(&task, call.shares)
    cdef Span run = take_block(&task, call.run, call.channels)
    cdef const Index* starts = table.images.starts + task
    cdef Span boxes = share_of(share, call.shares, starts[1] - starts[0])
    cdef bint has_image = task < table.images.batch
    cdef View x = moved(call.images, task if has_image else 0, run.start)
    cdef Index i
    if call.copies.base and boxes.count and has_image:
        x = _copied(simd, table, x, run.count, <real*>mine(call.copies))
    boxes.start += starts[0]
    for i in range(run.count):
        _average_plane(simd, table, moved(x, 0, i), call.bins, run.start + i, boxes)


cdef View _copied(
    const Loops[real]* simd, BinTable table, View x, Index channels, real* planes
) noexcept nogil:
    cdef Index axis, step = sizeof(real), pitch = skewed(volume(table.size))
    copy_planes(simd, x, channels, whole(table.size), planes, pitch, False)
    x.origin.first, x.itemsize, x.channel, x.behaved = <char*>planes, step, pitch * step, True
    for axis in range(2, -1, -1):
        x.step[axis], step = step, step * table.size[axis]
    return x


cdef void _average_plane(
    const Loops[real]* simd, BinTable table, View x, View y, Index channel, Span boxes
) noexcept nogil:
    cdef const Index* pixels = table.pixels.data()
    cdef const double* weights = table.weights.data()
    cdef bint plain = is_plain(&x, sizeof(real))
    cdef Index bin[3]
    cdef char* results = _find_bin(table, y, channel, bin)
    cdef Index i, z, row, j
    cdef Cuboid spans
    cdef const char* line
    cdef const char* place
    cdef double weight, value
    cdef float single
    for i in range(boxes.start, stop_of(boxes)):
        spans, value = _spans_of(table, table.images.order[i], bin), 0
        for z in range(spans.axis[0].start, stop_of(spans.axis[0])):
            for row in range(spans.axis[1].start, stop_of(spans.axis[1])):
                line, weight = place_of(&x, pixels[z], pixels[row], 0), weights[z] * weights[row]
                for j in range(spans.axis[2].start, stop_of(spans.axis[2])):
                    place = line + pixels[j] * x.step[2]
                    value += weight * weights[j] * (
                        (<real*>place)[0] if plain
                        else element_at[double](place, x.origin.element, x.origin.swapped)
                    )
        if y.itemsize == sizeof(real):
            (<real*>(results + table.images.order[i] * y.image))[0] = <real>value
        else:
            single = <float>value
            simd.narrow(1, &single, <Half*>(results + table.images.order[i] * y.image))


def spread(BinTable table, ndarray gy, ndarray gx, bint adds):
    """Fill `gx` with the transpose of `average`, or add that with one rounding."""
    # A plane has one bin of each box.
    if adds or is_double(gx) or table.images.most > LONGEST_SCATTER:
        _spread(doubles, table, gy, gx, adds)
    else:
        _spread(floats, table, gy, gx, adds)


cdef void _spread(
    const Loops[real]* simd, BinTable table, ndarray gy, ndarray gx, bint adds
) except *:
    cdef Visit call
    call.adds = adds
    cdef Team team = _prepare(&call, table, gx, gy, sizeof(real),
                              PyArray_SIZE(gx) + _count_terms(table, gy))
    if has_channels_inside(&call.images):
        call.run = min(RUN_PLANES, call.channels)
    cdef Index task, tasks = table.images.batch * ceil_div(call.channels, call.run)
    cdef Index band = ceil_div(volume(table.size), team.pieces(tasks, team.threads))
    call.bands = tiling_of(whole(table.size), min(band, call.room // call.run))
    if not _has_plain_rows(&call.images, sizeof(real)):
        call.copies = team.scratch(call.run * skewed(call.bands.largest))
    cdef int threads = team.threads
    for task in prange(tasks * call.bands.count, nogil=True, num_threads=threads,
                       schedule="dynamic"):
        _spread_run(simd, table, &call, task)


cdef void _spread_run(
    const Loops[real]* simd, BinTable table, const Visit* call, Index task
) noexcept nogil:
    cdef Cuboid band = take_tile(&task, &call.bands)
    cdef Span run = take_block(&task, call.run, call.channels)
    cdef View gx = moved(call.images, task, run.start)
    cdef Index i, pitch = skewed(size_of(band))
    cdef real* sums = <real*>mine(call.copies)
    if not call.copies.base:
        sums = <real*>place_of(&gx, band.axis[0].start, band.axis[1].start, band.axis[2].start)
        pitch = volume(table.size)
    elif call.adds:
        copy_planes(simd, gx, run.count, band, sums, pitch, False)
    for i in range(run.count):
        if not call.adds:
            clear(sums + i * pitch, size_of(band))
        _spread_plane(table, call.bins, task, run.start + i, band, sums + i * pitch)
    if call.copies.base:
        copy_planes(simd, gx, run.count, band, sums, pitch, True)


cdef void _spread_plane(
    BinTable table, View gy, Index image, Index channel, Cuboid band, real* sums
) noexcept nogil:
    cdef const Index* pixels = table.pixels.data()
    cdef const double* weights = table.weights.data()
    cdef Index bin[3]
    cdef const char* terms = _find_bin(table, gy, channel, bin)
    cdef Index i, box, axis, z, row, j, at
    cdef Index first = _flat(table, band.axis[0].start, band.axis[1].start) + band.axis[2].start
    cdef bint clips = size_of(band) < volume(table.size)
    cdef Cuboid spans
    cdef double weight, value
    for i in range(table.images.starts[image], table.images.starts[image + 1]):
        box = table.images.order[i]
        spans = _spans_of(table, box, bin)
        for axis in range(3 if clips else 0):
            if band.axis[axis].count < table.size[axis]:
                spans.axis[axis] = table.clipped(spans.axis[axis], band.axis[axis])
        value = element_at[double](terms + box * gy.image, gy.origin.element, gy.origin.swapped)
        for z in range(spans.axis[0].start, stop_of(spans.axis[0])):
            for row in range(spans.axis[1].start, stop_of(spans.axis[1])):
                at, weight = _flat(table, pixels[z], pixels[row]) - first, weights[z] * weights[row]
                for j in range(spans.axis[2].start, stop_of(spans.axis[2])):
                    sums[at + pixels[j]] += <real>(weight * weights[j] * value)


cdef inline Index _flat(BinTable table, Index z, Index row) noexcept nogil:
    return (z * table.size[1] + row) * table.size[2]


cdef inline char* _find_bin(BinTable table, View bins, Index channel, Index* bin) noexcept nogil:
    """Say which bin reads a channel, and give its place in the first box."""
    cdef Index axis
    for axis in range(2, -1, -1):
        bin[axis] = take_digit(&channel, table.count[axis])
    return place_of(&bins, bin[0], bin[1], bin[2]) + channel * bins.channel


cdef inline Cuboid _spans_of(BinTable table, Index box, const Index* bin) noexcept nogil:
    cdef Cuboid spans
    cdef Index axis
    for axis in range(3):
        spans.axis[axis] = table.spans_of(box, axis)[bin[axis]]
    return spans
