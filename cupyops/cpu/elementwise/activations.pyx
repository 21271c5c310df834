"""Activations and their gradients, in one pass that follows the result's memory.

Operands in the result's order are read in place. Those that are broadcast, that have gaps between
their rows or that are float16 go through a tile. Only one in another order is copied whole.
"""

cimport numpy as cnp
from cython.parallel cimport prange
from libcpp.algorithm cimport fill_n
from numpy cimport ndarray

from cupyops.cpu.elementwise.loops cimport ElementwiseLoops, doubles, floats
from cupyops.cpu.elementwise.orders cimport copied_like, is_dense, is_typed_like
from cupyops.cpu.runtime.boundary cimport is_double, stage_as, store
from cupyops.cpu.runtime.copying cimport Rows, copy, copy_rows
from cupyops.cpu.runtime.nests cimport Nest, Tile, count_tiles, describe, tile_of
from cupyops.cpu.runtime.team cimport Scratch, Team, mine, team_for
from cupyops.cpu.simd.activations cimport Activation
from cupyops.cpu.simd.loops cimport Index, real

cnp.import_array()

cdef enum:
    # The arrays' places in a nest.
    RESULT = 0
    INPUT = 1
    UPSTREAM = 2


cdef struct Job:
    Activation activation
    bint is_gradient
    Nest nest
    Index itemsize
    bint in_place[3]
    Scratch tiles[3]


def activate(x, activation, y):
    _fill(Activation(activation[0], activation[1]), x, None, y)


def activation_grad(x, gy, activation, gx):
    _fill(Activation(activation[0], activation[1]), x, gy, gx)


cdef _fill(Activation activation, ndarray x, ndarray gy, ndarray result):
    cdef ndarray y = result if is_dense(result) else stage_as(result, cnp.PyArray_TYPE(result))
    cdef Job job
    job.activation, job.is_gradient = activation, gy is not None
    job.itemsize = cnp.PyArray_ITEMSIZE(y)
    describe(&job.nest, y, x, x if gy is None else gy)
    # The result is free until the pass, so it can hold one operand that has to be laid out again.
    if not _has_rows(&job, INPUT, x, y):
        copy(x, y)
        x = y
        describe(&job.nest, y, x, x if gy is None else gy)
    if job.is_gradient and not _has_rows(&job, UPSTREAM, gy, y):
        if x is y:
            gy = copied_like(gy, y)
        else:
            copy(gy, y)
            gy = y
        describe(&job.nest, y, x, gy)
    if is_double(y):
        _run(doubles, &job, y)
    else:
        _run(floats, &job, y)
    store(y, result)


cdef inline bint _has_rows(const Job* job, int place, ndarray operand, ndarray y) noexcept:
    """Tell whether an operand is dense or constant along the result's innermost axis."""
    return is_typed_like(operand, y) and job.nest.stride[place][0] in (0, job.itemsize)


cdef void _run(const ElementwiseLoops[real]* simd, Job* job, ndarray y) except *:
    cdef const Nest* nest = &job.nest
    cdef Team team = team_for((2 + job.is_gradient) * cnp.PyArray_SIZE(y), y)
    cdef Index task, tile_bytes = nest.block[0] * nest.block[1] * sizeof(real)
    cdef int place
    for place in range(2 + job.is_gradient):
        job.in_place[place] = nest.stride[place][0] == job.itemsize == sizeof(real) and (
            nest.block[1] == 1 or nest.stride[place][1] == nest.block[0] * job.itemsize
            and nest.block[0] == nest.size[0]
        )
        if not job.in_place[place]:
            job.tiles[place] = team.scratch(tile_bytes // team.itemsize)
    cdef int threads = team.threads
    for task in prange(count_tiles(nest), nogil=True, num_threads=threads, schedule="static"):
        _fill_tile(simd, job, tile_of(nest, task))


cdef void _fill_tile(const ElementwiseLoops[real]* simd, const Job* job, Tile tile) noexcept nogil:
    cdef Index count = tile.rows * tile.columns
    cdef real* x = _operand(job, INPUT, tile, <real*>_dense_tile(job, INPUT, tile))
    cdef real* y = <real*>_dense_tile(job, RESULT, tile)
    cdef real* gy
    if job.is_gradient:
        gy = _operand(job, UPSTREAM, tile, <real*>_dense_tile(job, UPSTREAM, tile))
        simd.activation_grad(job.activation, count, x, gy, y)
    else:
        simd.activate(job.activation, count, x, y)
    if not job.in_place[RESULT]:
        copy_rows(tile.rows, tile.columns, _held(y, tile), _stored(job, RESULT, tile))


cdef inline void* _dense_tile(const Job* job, int place, Tile tile) noexcept nogil:
    return <void*>tile.at[place] if job.in_place[place] else mine(job.tiles[place])


cdef inline Rows _stored(const Job* job, int place, Tile tile) noexcept nogil:
    return Rows(tile.at[place], job.nest.stride[place][1], job.itemsize)


cdef inline Rows _held(real* values, Tile tile) noexcept nogil:
    return Rows(<char*>values, tile.columns * sizeof(real), sizeof(real))


cdef real* _operand(const Job* job, int place, Tile tile, real* values) noexcept nogil:
    """Bring an operand's tile to `values`, unless it lies there."""
    cdef Rows dense = _held(values, tile)
    cdef Index row
    cdef real* first
    if job.nest.stride[place][0] == 0:
        copy_rows(tile.rows, 1, _stored(job, place, tile), dense)
        for row in range(tile.rows):
            first = values + row * tile.columns
            fill_n(first + 1, tile.columns - 1, <real>first[0])
    elif not job.in_place[place]:
        copy_rows(tile.rows, tile.columns, _stored(job, place, tile), dense)
    return values
