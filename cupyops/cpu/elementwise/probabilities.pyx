"""Softmax, its logarithm and their gradients, a tile of lines at a time.

In memory, an array is (outer, classes, inner), and a line is the classes of one outer and inner.
"""

cimport numpy as cnp
from cython.parallel cimport prange
from numpy cimport ndarray

from cupyops.cpu.elementwise.loops cimport ElementwiseLoops, LineTile, doubles, floats
from cupyops.cpu.elementwise.orders cimport copied_like, is_dense, is_typed_like
from cupyops.cpu.runtime.boundary cimport data, is_double, store
from cupyops.cpu.runtime.buffers cimport new_array
from cupyops.cpu.runtime.copying cimport Rows, copy_rows
from cupyops.cpu.runtime.counting cimport ceil_div, round_up, skewed, take_block
from cupyops.cpu.runtime.nests cimport whole_vectors
from cupyops.cpu.runtime.team cimport Scratch, Team, mine, team_for
from cupyops.cpu.simd.loops cimport Index, Span, real

cnp.import_array()

cdef enum:
    TILE = 2048  # in elements, where the lines are short enough
    FEWEST_LINES = 64  # side by side in a tile, so that memory is read in runs
    SHORT_LINE = 32  # up to here, merging a vector's lanes costs more than turning the lines
    NARROW_INNER = 8  # below this, vectors across the lines would be mostly idle


cdef enum Method:
    ALONG  # Each line is a row, in memory and in the tile.
    ACROSS  # Each is a column in both.
    TURNED  # Each is a row in memory, and a column in the tile.


cdef struct Job:
    Method method
    bint logarithm
    Index classes, lines, block, pitch  # `lines` are side by side, and `block` go in a tile
    Index itemsize
    char* given
    char* upstream
    char* result
    Scratch tiles[2]
    Scratch widened


def softmax(x, classes, y):
    _fill(x, None, classes[0], classes[1], y)


def softmax_grad(y, gy, classes, gx):
    _fill(y, gy, classes[0], classes[1], gx)


cdef _fill(ndarray given, ndarray upstream, int axis, bint logarithm, ndarray result):
    cdef ndarray values = _stage(result, axis)
    given, upstream = _load(given, values), _load(upstream, values)
    cdef Job job
    job.given, job.upstream, job.result = given.data, <char*>data(upstream), values.data
    job.logarithm, job.itemsize = logarithm, cnp.PyArray_ITEMSIZE(values)
    _plan(&job, cnp.PyArray_SIZE(values), values.shape[axis], _inner(values, axis))
    if is_double(values):
        _run(doubles, &job, values)
    else:
        _run(floats, &job, values)
    store(values, result)


cdef inline Index _inner(ndarray array, int axis) noexcept:
    return array.strides[axis] // cnp.PyArray_ITEMSIZE(array) if array.shape[axis] > 1 else 1


cdef ndarray _stage(ndarray result, int axis):
    """Give the result if a method suits it, or else an array with the classes innermost."""
    if is_dense(result) and not 1 < _inner(result, axis) < NARROW_INNER:
        return result
    cdef int order[64]
    cdef int i
    for i in range(result.ndim):
        order[i] = i + (i >= axis)
    order[result.ndim - 1] = axis
    return new_array(result.ndim, result.shape, cnp.PyArray_TYPE(result), order)


cdef ndarray _load(ndarray operand, ndarray values):
    """Give an operand with the strides of the result's `values`."""
    cdef int axis
    if operand is None:
        return None
    for axis in range(values.ndim):
        if values.shape[axis] > 1 and operand.strides[axis] != values.strides[axis]:
            return copied_like(operand, values)
    return operand if is_typed_like(operand, values) else copied_like(operand, values)


cdef void _plan(Job* job, Index size, Index classes, Index inner) noexcept:
    job.method = ACROSS if inner > 1 else TURNED if classes <= SHORT_LINE else ALONG
    job.classes, job.lines = classes, inner if inner > 1 else size // classes
    if job.method == ALONG:
        job.block, job.pitch = min(max(TILE // classes, 1), job.lines), round_up(classes, 16)
    else:
        job.block = whole_vectors(job.lines, max(TILE // classes, <Index>FEWEST_LINES))
        job.pitch = skewed(job.block)


cdef void _run(const ElementwiseLoops[real]* simd, Job* job, ndarray values) except *:
    cdef Index task, size = cnp.PyArray_SIZE(values)
    cdef Index tasks = size // (job.classes * job.lines) * ceil_div(job.lines, job.block)
    cdef Team team = team_for(4 * size, values)
    team.threads, team.itemsize = min(team.threads, tasks), sizeof(real)
    cdef int i, threads = team.threads
    for i in range(1 + (job.upstream != NULL)):
        job.tiles[i] = team.scratch(job.pitch * (job.block if job.method == ALONG else job.classes))
    if job.method == TURNED and job.itemsize != sizeof(real):
        job.widened = team.scratch(job.block * job.classes)
    for task in prange(tasks, nogil=True, num_threads=threads, schedule="static"):
        _fill_tile(simd, job, task)


cdef void _fill_tile(const ElementwiseLoops[real]* simd, const Job* job, Index task) noexcept nogil:
    cdef Span lines = take_block(&task, job.block, job.lines)
    cdef Index first = lines.start * job.classes
    if job.method == ACROSS:
        first = task * job.classes * job.lines + lines.start
    first *= job.itemsize
    cdef LineTile tile = LineTile(job.classes, lines.count, job.pitch, False)
    if job.method == ALONG:
        tile = LineTile(lines.count, job.classes, job.pitch, True)

    cdef real* given = <real*>mine(job.tiles[0])
    cdef real* values = given
    _read(simd, job, tile, job.given + first, given)
    if job.upstream == NULL:
        simd.softmax(tile, job.logarithm, values)
    else:
        values = <real*>mine(job.tiles[1])
        _read(simd, job, tile, job.upstream + first, values)
        simd.softmax_grad(tile, job.logarithm, given, values)
    _write(simd, job, tile, values, job.result + first)


cdef inline Rows _stored(const Job* job, char* first) noexcept nogil:
    cdef Index pitch = job.lines if job.method == ACROSS else job.classes
    return Rows(first, pitch * job.itemsize, job.itemsize)


cdef inline Rows _held(real* values, Index pitch) noexcept nogil:
    return Rows(<char*>values, pitch * sizeof(real), sizeof(real))


cdef void _read(
    const ElementwiseLoops[real]* simd, const Job* job, LineTile tile, char* first, real* values
) noexcept nogil:
    cdef real* lines = <real*>first
    if job.method != TURNED:
        copy_rows(tile.rows, tile.columns, _stored(job, first), _held(values, tile.pitch))
        return
    if job.itemsize != sizeof(real):
        lines = <real*>mine(job.widened)
        copy_rows(tile.columns, tile.rows, _stored(job, first), _held(lines, job.classes))
    simd.turn_lines(tile.columns, tile.rows, lines, job.classes, values, tile.pitch)


cdef void _write(
    const ElementwiseLoops[real]* simd, const Job* job, LineTile tile, real* values, char* first
) noexcept nogil:
    if job.method != TURNED:
        copy_rows(tile.rows, tile.columns, _held(values, tile.pitch), _stored(job, first))
        return
    cdef real* lines = <real*>first if job.itemsize == sizeof(real) else <real*>mine(job.widened)
    simd.turn_lines(tile.rows, tile.columns, values, tile.pitch, lines, job.classes)
    if job.itemsize != sizeof(real):
        copy_rows(tile.columns, tile.rows, _held(lines, job.classes), _stored(job, first))
