"""ROI operators that read one channel plane at a time.

Each position-sensitive bin has a channel of its own, so vectors across channels gain little there.
Planes that are channels-last or float16 are copied, a few at a time.
"""

from cython.parallel cimport prange
from libc.stdint cimport int64_t
from numpy cimport PyArray_SIZE, ndarray

from cupyops.cpu.boxes.bins cimport BinTable
from cupyops.cpu.runtime.boundary cimport data, is_double
from cupyops.cpu.runtime.channels_last cimport clear
from cupyops.cpu.runtime.counting cimport ceil_div, skewed, take_block, take_digit, volume
from cupyops.cpu.runtime.feature_maps cimport (
    Map,
    has_plain_planes,
    is_half,
    map_of,
    moved,
    read_planes,
    team_for_map,
    write_planes,
)
from cupyops.cpu.runtime.search cimport argmax_in
from cupyops.cpu.runtime.team cimport Scratch, Team, mine, team_for
from cupyops.cpu.simd.loops cimport Half, Index, Loops, Span, doubles, floats, real


cdef enum:
    # A task takes a run of planes: this many, or fewer if they have more than RUN_ELEMENTS.
    RUN_PLANES = 16
    RUN_ELEMENTS = 1 << 18


cdef struct Visit:
    Map images, bins
    Index channels, run
    bint backward
    Scratch copies


def average(BinTable table, ndarray x, ndarray y):
    """Fill `y` with position-sensitive averages."""
    if is_double(x):
        _visit_planes(doubles, table, x, y, False)
    else:
        _visit_planes(floats, table, x, y, False)


def spread(BinTable table, ndarray gy, ndarray gx):
    """Fill `gx` with the transpose of `average`."""
    if is_double(gx):
        _visit_planes(doubles, table, gx, gy, True)
    else:
        _visit_planes(floats, table, gx, gy, True)


cdef void _visit_planes(
    const Loops[real]* simd, BinTable table, ndarray images, ndarray bins, bint backward
) except *:
    cdef Index task, plane = skewed(volume(table.size))
    cdef Team team = team_for_map(PyArray_SIZE(images) + 4 * PyArray_SIZE(bins), images)
    cdef Visit call
    call.images, call.bins, call.backward = map_of(images), map_of(bins), backward
    call.channels, call.run = images.shape[1], min(ceil_div(RUN_ELEMENTS, plane), RUN_PLANES)
    if not has_plain_planes(call.images):
        call.copies = team.scratch(min(call.run, call.channels) * plane)
    # Forward also visits the boxes with no image, to give them zeros.
    cdef Index tasks = (table.images.batch + (not backward)) * ceil_div(call.channels, call.run)
    cdef int threads = team.threads
    for task in prange(tasks, nogil=True, num_threads=threads, schedule="dynamic"):
        _visit_run(simd, table, &call, task)


cdef void _visit_run(
    const Loops[real]* simd, BinTable table, const Visit* call, Index task
) noexcept nogil:
    cdef Span run = take_block(&task, call.run, call.channels)
    cdef Index i, image = task, size = volume(table.size)
    cdef Map part = moved(call.images, image, run.start, 0)
    cdef bint copied = not has_plain_planes(part)
    cdef bint has_boxes = table.images.starts[image] < table.images.starts[image + 1]
    cdef real* planes = <real*>mine(call.copies) if copied else <real*>part.first
    cdef Index pitch = skewed(size) if copied else size
    if copied and not call.backward and has_boxes and image < table.images.batch:
        read_planes(simd, part, run.count, size, planes, pitch)
    for i in range(run.count):
        _visit_plane(simd, table, planes + i * pitch, call.bins, image, run.start + i,
                     call.backward)
    if copied and call.backward:
        write_planes(simd, part, run.count, size, planes, pitch)


cdef void _visit_plane(
    const Loops[real]* simd, BinTable table, real* x, Map y, Index image, Index channel,
    bint backward,
) noexcept nogil:
    cdef Index i, box, z, row, j, at
    cdef Span spans[3]
    cdef double weight, value
    cdef const Index* pixels = table.pixels.data()
    cdef const double* weights = table.weights.data()
    cdef Index bins[3]
    _split_bin(table, channel, bins)
    y = moved(y, 0, channel // volume(table.count), channel % volume(table.count))
    if backward:
        clear(x, volume(table.size))
    for i in range(table.images.starts[image], table.images.starts[image + 1]):
        box = table.images.order[i]
        _find_spans(table, box, bins, spans)
        value = _read_bin(simd, y, box) if backward else 0
        for z in range(spans[0].start, spans[0].start + spans[0].count):
            for row in range(spans[1].start, spans[1].start + spans[1].count):
                at = (pixels[z] * table.size[1] + pixels[row]) * table.size[2]
                weight = weights[z] * weights[row]
                for j in range(spans[2].start, spans[2].start + spans[2].count):
                    if backward:
                        x[at + pixels[j]] += <real>(weight * weights[j] * value)
                    else:
                        value += weight * weights[j] * x[at + pixels[j]]
        if not backward:
            _write_bin(simd, y, box, value)


cdef inline double _read_bin(const Loops[real]* simd, Map y, Index box) noexcept nogil:
    cdef float wide = 0
    if not is_half(y):
        return (<real*>y.first)[box * y.image]
    simd.widen(1, <Half*>y.first + box * y.image, &wide)
    return wide


cdef inline void _write_bin(const Loops[real]* simd, Map y, Index box, double value) noexcept nogil:
    cdef float wide
    if is_half(y):
        wide = <float>value
        simd.narrow(1, &wide, <Half*>y.first + box * y.image)
    else:
        (<real*>y.first)[box * y.image] = <real>value


def search(BinTable table, ndarray x, ndarray y, ndarray argmax):
    """Fill `y` and an int64 `argmax` with the maxima of float32 planes too large for int32."""
    cdef const float* images = <float*>data(x)
    cdef float* maxima = <float*>data(y)
    cdef int64_t* indices = <int64_t*>data(argmax)
    cdef Index i, channels = x.shape[1], count = PyArray_SIZE(y)
    cdef int threads = team_for(PyArray_SIZE(x), x).threads
    for i in prange(count, nogil=True, num_threads=threads, schedule="guided"):
        indices[i] = _search_bin(table, images, channels, i, maxima + i)


cdef Index _search_bin(
    BinTable table, const float* x, Index channels, Index output, float* maximum
) noexcept nogil:
    cdef Index bins[3]
    cdef Index dilation[3]
    cdef Span spans[3]
    dilation[:] = [1, 1, 1]
    _split_bin(table, take_digit(&output, volume(table.count)), bins)
    cdef Index channel = take_digit(&output, channels)
    _find_spans(table, output, bins, spans)
    x += (max(table.images.image[output], 0) * channels + channel) * volume(table.size)
    cdef Index found = argmax_in[float](x, table.size, spans, dilation)
    maximum[0] = x[found] if found >= 0 else 0
    return found


cdef inline void _split_bin(BinTable table, Index flat, Index* bins) noexcept nogil:
    cdef Index axis
    for axis in range(2, -1, -1):
        bins[axis] = take_digit(&flat, table.count[axis])


cdef inline void _find_spans(
    BinTable table, Index box, const Index* bins, Span* spans
) noexcept nogil:
    cdef Index axis
    for axis in range(3):
        spans[axis] = table.spans_of(box, axis)[bins[axis]]
