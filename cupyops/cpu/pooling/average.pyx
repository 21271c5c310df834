"""Average pooling and its transpose. Both are window sums, with a division after or before."""

cimport numpy as cnp
from cython.parallel cimport prange
from libcpp.algorithm cimport fill_n
from numpy cimport PyArray_SIZE, PyArray_TYPE, ndarray

from cupyops.cpu.pooling.axes cimport Axis, is_whole, reach, read_axes, transposed, window_at
from cupyops.cpu.pooling.loops cimport Reduction
from cupyops.cpu.pooling.separable cimport (
    LONGEST_FLOAT32_WINDOW,
    LONGEST_TILE,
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
from cupyops.cpu.runtime.team cimport Team, team_for
from cupyops.cpu.simd.loops cimport Index, Span, real

cnp.import_array()

cdef enum:
    # Adding more float32 terms than this, one after another, could break the error bound.
    LONGEST_RUN = 128


def avg_pool(x, average, y):
    cdef Axis axes[3]
    read_axes(average.window, axes)
    cdef ndarray sums = _window_sums(x, axes, y)
    _divide(sums, average, sums)
    store(sums, y)


def avg_pool_transpose(gy, average, gx):
    cdef Axis axes[3]
    cdef Index i
    cdef bint is_global = True
    read_axes(average.window, axes)
    for i in range(3):
        is_global &= is_whole(axes + i)
        axes[i] = transposed(axes[i])
    cdef ndarray source = load(gy), sums
    cdef ndarray shares = empty(gy.shape, PyArray_TYPE(source))
    _divide(source, average, shares)
    if is_global:
        sums = stage(gx)
        if is_double(sums):
            _fill_planes(<double*>data(shares), PyArray_SIZE(shares), sums)
        else:
            _fill_planes(<float*>data(shares), PyArray_SIZE(shares), sums)
    else:
        sums = _window_sums(shares, axes, gx)
    store(sums, gx)


cdef void _fill_planes(real* values, Index planes, ndarray result) except *:
    cdef Index plane, size = PyArray_SIZE(result) // planes
    cdef real* out = <real*>data(result)
    cdef int threads = team_for(PyArray_SIZE(result), result).threads
    for plane in prange(planes, nogil=True, num_threads=threads):
        fill_n(out + plane * size, size, values[plane])


cdef ndarray _window_sums(ndarray given, Axis* axes, ndarray result):
    """Give the stage of `result`, filled with the sum over each window."""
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
    pool(Reduction.Sum, axes, x, sums, None)
    return sums


cdef void _divide(ndarray sums, average, ndarray result) except *:
    if is_double(sums):
        _divide_by_counts(<double*>data(sums), average, result)
    else:
        _divide_by_counts(<float*>data(sums), average, result)


cdef void _divide_by_counts(real* sums, average, ndarray result) except *:
    cdef Team team = team_for(PyArray_SIZE(result), result)
    cdef Axis axes[3]
    cdef real* counts[3]
    cdef Index axis, i
    cdef bint uniform = True
    read_axes(average.window, axes)
    for axis in range(3):
        counts[axis] = <real*>team.shared(axes[axis].outputs)
        _count_cells(axes + axis, axis, average, counts[axis])
        for i in range(axes[axis].outputs):
            uniform &= counts[axis][i] == counts[axis][0]

    cdef real* out = <real*>data(result)
    cdef Index size = PyArray_SIZE(result), rows = size // axes[2].outputs
    cdef int threads = team.threads
    for i in prange(threads, nogil=True, num_threads=threads):
        if uniform:
            _divide_evenly(sums, counts[0][0] * counts[1][0] * counts[2][0],
                           share_of(i, threads, size), out)
        else:
            _divide_rows(sums, axes, counts, share_of(i, threads, rows), out)


cdef void _count_cells(const Axis* axis, Index number, average, real* counts) except *:
    """Write this axis's factor of each window's divisor."""
    cdef bint padded = average.count_padding and hasattr(average.window, "after")
    cdef Index i, extent = axis.size + axis.before + (average.window.after[number] if padded else 0)
    cdef real fixed = 0 if average.divisor is None else average.divisor if number == 0 else 1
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
    real* sums, const Axis* axes, real** counts, Span rows, real* out
) noexcept nogil:
    cdef Index row, j, width = axes[2].outputs, rest = rows.start
    cdef Index y = take_digit(&rest, axes[1].outputs), z = rest % axes[0].outputs
    cdef real* widths = counts[2]
    cdef real outer
    for row in range(rows.start, rows.start + rows.count):
        outer = counts[0][z] * counts[1][y]
        for j in range(width):
            out[row * width + j] = sums[row * width + j] / (outer * widths[j])
        y += 1
        if y == axes[1].outputs:
            y, z = 0, z + 1 if z + 1 < axes[0].outputs else 0
