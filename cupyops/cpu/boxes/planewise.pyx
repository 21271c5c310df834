"""ROI operators that read one channel plane at a time.

Each position-sensitive bin has a channel of its own, so vectors across channels gain little there.
"""

from cython.parallel cimport prange
from libc.stdint cimport int64_t
from numpy cimport PyArray_SIZE, ndarray

from cupyops.cpu.boxes.bins cimport BinTable
from cupyops.cpu.runtime.boundary cimport data, is_double
from cupyops.cpu.runtime.channels_last cimport clear
from cupyops.cpu.runtime.counting cimport take_digit, volume
from cupyops.cpu.runtime.search cimport argmax_in
from cupyops.cpu.runtime.team cimport team_for
from cupyops.cpu.simd.loops cimport Index, Span, real


def average(BinTable table, ndarray x, ndarray y):
    """Fill `y` with position-sensitive averages."""
    if is_double(x):
        _visit_planes(table, <double*>data(x), <double*>data(y), x, False)
    else:
        _visit_planes(table, <float*>data(x), <float*>data(y), x, False)


def spread(BinTable table, ndarray gy, ndarray gx):
    """Fill `gx` with the transpose of `average`."""
    if is_double(gx):
        _visit_planes(table, <double*>data(gx), <double*>data(gy), gx, True)
    else:
        _visit_planes(table, <float*>data(gx), <float*>data(gy), gx, True)


cdef void _visit_planes(BinTable table, real* x, real* y, ndarray images, bint backward) except *:
    cdef Index task, channels = images.shape[1]
    # Forward also visits the boxes with no image, to give them zeros.
    cdef Index tasks = (table.images.batch + (not backward)) * channels
    cdef Index outputs = channels * table.regions.size()
    cdef int threads = team_for(PyArray_SIZE(images) + 4 * outputs, images).threads
    for task in prange(tasks, nogil=True, num_threads=threads, schedule="dynamic", chunksize=16):
        _visit_plane(table, x, y, channels, task, backward)


cdef void _visit_plane(
    BinTable table, real* x, real* y, Index channels, Index task, bint backward
) noexcept nogil:
    cdef Index first = task * volume(table.size), channel = take_digit(&task, channels)
    cdef Index i, box, z, row, j, at
    cdef Span spans[3]
    cdef double weight, value
    cdef const Index* pixels = table.pixels.data()
    cdef const double* weights = table.weights.data()
    cdef Index bins[3]
    _split_bin(table, channel, bins)
    if backward:
        clear(x + first, volume(table.size))
    for i in range(table.images.starts[task], table.images.starts[task + 1]):
        box = table.images.order[i]
        _find_spans(table, box, bins, spans)
        value = y[box * channels + channel] if backward else 0
        for z in range(spans[0].start, spans[0].start + spans[0].count):
            for row in range(spans[1].start, spans[1].start + spans[1].count):
                at = first + (pixels[z] * table.size[1] + pixels[row]) * table.size[2]
                weight = weights[z] * weights[row]
                for j in range(spans[2].start, spans[2].start + spans[2].count):
                    if backward:
                        x[at + pixels[j]] += <real>(weight * weights[j] * value)
                    else:
                        value += weight * weights[j] * x[at + pixels[j]]
        if not backward:
            y[box * channels + channel] = <real>value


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
