"""Average pooling and its transpose. Both are window sums, with a division after or before."""

from cupyops.cpu.pooling.slabs import by_planes, by_windows

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange
from libcpp.algorithm cimport fill_n
from numpy cimport PyArray_SIZE, PyArray_TYPE, ndarray

from cupyops.cpu.pooling cimport pixelwise, rows_first, squares
from cupyops.cpu.pooling.axes cimport (
    Axis,
    is_whole,
    reach,
    read_axes,
    transposed,
    unpooled,
    window_at,
)
from cupyops.cpu.pooling.loops cimport Reduction
from cupyops.cpu.pooling.separable cimport (
    LONGEST_FLOAT32_WINDOW,
    LONGEST_TILE,
    is_large_float16,
    join_whole_axes,
    pool,
)
from cupyops.cpu.runtime.boundary cimport (
    data,
    empty,
    is_double,
    load,
    load_as,
    stage,
    stage_as,
    store,
)
from cupyops.cpu.runtime.counting cimport share_of, take_digit
from cupyops.cpu.runtime.feature_maps cimport by_pixel, is_channels_last
from cupyops.cpu.runtime.team cimport Team, team_for
from cupyops.cpu.simd.loops cimport Index, Span, real

cnp.import_array()

cdef enum:
    # Adding more float32 terms than this, one after another, could break the error bound.
    LONGEST_RUN = 128


@cython.final
cdef class Divisors:
    """Each window's divisor, as the product of one factor for each axis."""

    cdef Team team
    cdef Axis axes[3]
    cdef double* along[3]
    cdef double common  # 0, unless all the windows have the same

    def __init__(self, average, ndarray result):
        cdef Index axis, i
        self.team, self.common = team_for(PyArray_SIZE(result), result), 1
        self.team.itemsize = sizeof(double)
        read_axes(average.window, self.axes)
        cdef double* counts = <double*>self.team.shared(
            self.axes[0].outputs + self.axes[1].outputs + self.axes[2].outputs
        )
        for axis in range(3):
            self.along[axis] = counts
            _count_cells(self.axes + axis, axis, average, counts)
            self.common *= counts[0]
            for i in range(self.axes[axis].outputs):
                if counts[i] != counts[0]:
                    self.common = 0
            counts += self.axes[axis].outputs


def avg_pool(x, average, y):
    cdef Axis axes[3]
    read_axes(average.window, axes)
    if is_channels_last(x, average.window.rank) and pixelwise.suits(axes):
        _average_pixels(by_pixel(x), Divisors(average, y), by_pixel(y))
    elif is_large_float16(x):
        for part, planes, pooled, _ in by_windows(average.window, x, y):
            _average_planes(planes, Divisors(average._replace(window=part), pooled), pooled)
    else:
        _average_planes(x, Divisors(average, y), y)


cdef void _average_pixels(ndarray x, Divisors divisors, ndarray y) except *:
    cdef ndarray pixels = load_as(x, PyArray_TYPE(x)), averages = stage_as(y, PyArray_TYPE(x))
    pixelwise.pool(Reduction.Sum, divisors.axes, divisors.along, pixels, None, averages, None)
    store(averages, y)


cdef void _average_planes(ndarray x, Divisors divisors, ndarray y) except *:
    cdef ndarray sums
    if squares.suits(divisors.axes, divisors.common):
        sums = stage(y)
        squares.pool(divisors.axes[2].outputs, load(x), sums, False)
    else:
        sums = _window_sums(x, divisors.axes, divisors.common or 1, y)
    if not divisors.common:
        _divide(sums, divisors, sums)
    store(sums, y)


def avg_pool_transpose(gy, average, gx):
    cdef Divisors divisors = Divisors(average, gy)
    cdef Axis axes[3]
    cdef Index i, rank = average.window.rank
    for i in range(3):
        axes[i] = transposed(divisors.axes[i])
    if is_channels_last(gx, rank) and pixelwise.suits(axes):
        _spread_pixels(by_pixel(gy), divisors, axes, by_pixel(gx))
    elif is_large_float16(gx):
        for pooled, planes in by_planes(rank, gy, gx):
            _spread_planes(pooled, divisors, axes, planes)
    else:
        _spread_planes(gy, divisors, axes, gx)


cdef void _spread_pixels(ndarray gy, Divisors divisors, const Axis* axes, ndarray gx) except *:
    cdef Axis each[3]
    cdef Index i, dtype = PyArray_TYPE(gy)
    for i in range(3):
        each[i] = unpooled(axes[i].size)
    cdef ndarray sums = stage_as(gx, dtype)
    cdef ndarray shares = empty((<object>gy).shape, dtype if is_double(gy) else cnp.NPY_FLOAT)
    pixelwise.pool(Reduction.Sum, each, divisors.along, load_as(gy, dtype), None, shares, None)
    pixelwise.pool(Reduction.Sum, axes, NULL, shares, None, sums, None)
    store(sums, gx)


cdef void _spread_planes(ndarray gy, Divisors divisors, const Axis* axes, ndarray gx) except *:
    cdef ndarray source = load(gy), sums
    if squares.suits(divisors.axes, divisors.common):
        sums = stage(gx)
        squares.pool(divisors.axes[2].outputs, sums, source, True)
        store(sums, gx)
        return
    cdef ndarray shares = empty((<object>gy).shape, PyArray_TYPE(source))
    _divide(source, divisors, shares)
    if is_whole(divisors.axes) and is_whole(divisors.axes + 1) and is_whole(divisors.axes + 2):
        sums = stage(gx)
        if is_double(sums):
            _fill_planes(<double*>data(shares), PyArray_SIZE(shares), sums)
        else:
            _fill_planes(<float*>data(shares), PyArray_SIZE(shares), sums)
    else:
        sums = _window_sums(shares, axes, 1, gx)
    store(sums, gx)


cdef void _fill_planes(real* values, Index planes, ndarray result) except *:
    cdef Index plane, size = PyArray_SIZE(result) // planes
    cdef real* out = <real*>data(result)
    cdef int threads = team_for(PyArray_SIZE(result), result).threads
    for plane in prange(planes, nogil=True, num_threads=threads):
        fill_n(out + plane * size, size, values[plane])


cdef ndarray _window_sums(ndarray given, const Axis* windows, double divisor, ndarray result):
    """Give the stage of `result`, filled with the sum over each window, divided."""
    cdef Axis axes[3]
    axes[0], axes[1], axes[2] = windows[0], windows[1], windows[2]
    join_whole_axes(axes)
    # A window that is alone in its row is summed pairwise.
    cdef Index longest_x = LONGEST_FLOAT32_WINDOW if axes[2].outputs == 1 else LONGEST_RUN
    cdef bint too_long = (
        max(reach(axes, 1), reach(axes + 1, 1)) > LONGEST_RUN
        or reach(axes + 2, 1) > longest_x
        or reach(axes + 2, min(axes[2].outputs, LONGEST_TILE)) > LONGEST_FLOAT32_WINDOW
    )
    cdef ndarray x = load_as(given, cnp.NPY_DOUBLE) if too_long else load(given)
    cdef ndarray sums = stage_as(result, PyArray_TYPE(x))
    if rows_first.suits(axes):
        x = rows_first.sum_rows(axes, x)
        axes[1] = unpooled(axes[1].outputs)
    pool(Reduction.Sum, axes, divisor, x, sums, None)
    return sums


cdef void _divide(ndarray sums, Divisors divisors, ndarray result) except *:
    if is_double(sums):
        _divide_by_counts(<double*>data(sums), divisors, result)
    else:
        _divide_by_counts(<float*>data(sums), divisors, result)


cdef void _divide_by_counts(real* sums, Divisors divisors, ndarray result) except *:
    cdef Team team = team_for(PyArray_SIZE(result), result)
    cdef Index i, size = PyArray_SIZE(result), width = divisors.axes[2].outputs
    cdef real* out = <real*>data(result)
    cdef real* widths = NULL
    if not divisors.common:
        widths = <real*>team.shared(width)
        for i in range(width):
            widths[i] = <real>divisors.along[2][i]
    cdef int threads = team.threads
    for i in prange(threads, nogil=True, num_threads=threads):
        if widths:
            _divide_rows(sums, divisors, widths, share_of(i, threads, size // width), out)
        else:
            _divide_evenly(sums, <real>divisors.common, share_of(i, threads, size), out)


cdef void _count_cells(const Axis* axis, Index number, average, double* counts) except *:
    """Write this axis's factor of each window's divisor."""
    cdef bint padded = average.count_padding and hasattr(average.window, "after")
    cdef Index i, extent = axis.size + axis.before + (average.window.after[number] if padded else 0)
    cdef double fixed = 0 if average.divisor is None else average.divisor if number == 0 else 1
    for i in range(axis.outputs):
        if fixed:
            counts[i] = fixed
        elif padded:
            counts[i] = max(min(axis.kernel, extent - i * axis.stride), 1)
        else:
            counts[i] = max(window_at(axis, i).count, 1)


cdef void _divide_evenly(real* sums, real count, Span elements, real* out) noexcept nogil:
    cdef Index j
    for j in range(elements.start, elements.start + elements.count):
        out[j] = sums[j] / count


cdef void _divide_rows(
    real* sums, Divisors divisors, const real* widths, Span rows, real* out
) noexcept nogil:
    cdef const Axis* axes = divisors.axes
    cdef Index row, j, width = axes[2].outputs, rest = rows.start
    cdef Index y = take_digit(&rest, axes[1].outputs), z = rest % axes[0].outputs
    cdef real outer
    for row in range(rows.start, rows.start + rows.count):
        outer = <real>(divisors.along[0][z] * divisors.along[1][y])
        for j in range(width):
            out[row * width + j] = sums[row * width + j] / (outer * widths[j])
        y += 1
        if y == axes[1].outputs:
            y, z = 0, z + 1 if z + 1 < axes[0].outputs else 0
