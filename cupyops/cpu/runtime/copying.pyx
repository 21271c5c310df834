"""Copies between layouts, byte orders and floating-point dtypes, in tiles and on all threads."""

import numpy as np

cimport numpy as cnp
from cython.parallel cimport prange
from libc.stdint cimport uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy
from libcpp.algorithm cimport fill_n

from cupyops.cpu.runtime.boundary cimport rectangle_of
from cupyops.cpu.runtime.nests cimport Nest, Tile, count_tiles, describe, tile_of, whole_vectors
from cupyops.cpu.runtime.team cimport Scratch, Team, mine, team_for
from cupyops.cpu.simd.loops cimport Half, Loops, Rectangle, doubles, floats, real

cnp.import_array()

cdef enum:
    # A transposed tile stays in the second cache, and its long side is a run worth prefetching.
    TRANSPOSED_TILE = 16384
    SHORT_SIDE = 64
    LONG_ROW_BYTES = 1024  # from here on, a call of memcpy pays
    # Sizes of items.
    HALF = 2
    SINGLE = 4
    DOUBLE = 8


cdef enum Method:
    BY_ROWS
    BY_REPEATING
    BY_TRANSPOSING
    BY_READING


cdef struct Job:
    Nest nest
    Method method
    Index source_itemsize, target_itemsize
    Rectangle source
    Scratch widened


cpdef copy(ndarray source, ndarray target):
    """Do ``target[...] = source``, with no warning of overflow."""
    cdef Job job
    if _plan(&job, source, target):
        _run(&job, target)
    elif cnp.PyArray_CanCastSafely(cnp.PyArray_TYPE(source), cnp.PyArray_TYPE(target)):
        cnp.PyArray_CopyInto(target, source)
    else:
        with np.errstate(over="ignore"):
            cnp.PyArray_CopyInto(target, source)


cdef bint _loops_can_convert(ndarray source, ndarray target) noexcept:
    cdef int given = cnp.PyArray_TYPE(source), wanted = cnp.PyArray_TYPE(target)
    if not (cnp.PyArray_ISBEHAVED_RO(source) and cnp.PyArray_ISBEHAVED(target)):
        return False
    if given == cnp.NPY_FLOAT16 or given == cnp.NPY_FLOAT:
        return wanted == cnp.NPY_FLOAT16 or wanted == cnp.NPY_FLOAT
    # The loops only move bits, so integers can pass for floats of their width.
    return given == wanted and (
        given == cnp.NPY_DOUBLE
        or cnp.PyArray_ISINTEGER(source) and cnp.PyArray_ITEMSIZE(source) >= SINGLE
    )


cdef bint _can_read(ndarray source, ndarray target) noexcept:
    cdef int wanted = cnp.PyArray_TYPE(target)
    if not cnp.PyArray_ISFLOAT(source) or cnp.PyArray_ITEMSIZE(source) > DOUBLE:
        return False
    return cnp.PyArray_ISBEHAVED(target) and (wanted == cnp.NPY_FLOAT or wanted == cnp.NPY_DOUBLE)


cdef bint _plan(Job* job, ndarray source, ndarray target) noexcept:
    """Choose the method and the tiles, or say that none suits these shapes and strides."""
    cdef Nest* nest = &job.nest
    cdef int loop
    if not cnp.PyArray_SAMESHAPE(source, target) or source.data == target.data:
        return False
    cdef bint converts = _loops_can_convert(source, target), reads = _can_read(source, target)
    if cnp.PyArray_SIZE(target) == 0 or not (converts or reads):
        return False
    describe(nest, target, source, source)
    job.source_itemsize = cnp.PyArray_ITEMSIZE(source)
    job.target_itemsize = cnp.PyArray_ITEMSIZE(target)
    if nest.stride[0][0] != job.target_itemsize:
        return False
    if converts and (nest.stride[1][0] == 0 or nest.stride[1][0] == job.source_itemsize):
        job.method = BY_ROWS if nest.stride[1][0] else BY_REPEATING
        return True
    job.method, job.source = BY_READING, rectangle_of(source)
    for loop in range(1, nest.loops):
        if nest.stride[1][loop] == job.source_itemsize:
            job.method = BY_TRANSPOSING if converts else BY_READING
            _tile_for_transposing(nest, loop)
            break
    return reads or job.method == BY_TRANSPOSING


cdef void _tile_for_transposing(Nest* nest, int along_source) noexcept:
    cdef int k
    nest.size[1], nest.size[along_source] = nest.size[along_source], nest.size[1]
    for k in range(3):
        nest.stride[k][1], nest.stride[k][along_source] = (
            nest.stride[k][along_source], nest.stride[k][1]
        )
    cdef int shorter = nest.size[1] < nest.size[0]
    nest.block[shorter] = whole_vectors(nest.size[shorter], SHORT_SIDE)
    nest.block[1 - shorter] = whole_vectors(
        nest.size[1 - shorter], TRANSPOSED_TILE // nest.block[shorter]
    )


cdef _run(Job* job, ndarray target):
    cdef Team team = team_for(cnp.PyArray_SIZE(target), target)
    cdef Index task, tile_bytes = job.nest.block[0] * job.nest.block[1] * SINGLE
    if job.method == BY_TRANSPOSING and min(job.source_itemsize, job.target_itemsize) == HALF:
        job.widened = team.scratch(2 * tile_bytes // team.itemsize)
    cdef int threads = team.threads
    for task in prange(count_tiles(&job.nest), nogil=True, num_threads=threads, schedule="static"):
        _copy_tile(job, tile_of(&job.nest, task))


cdef void _copy_tile(const Job* job, Tile tile) noexcept nogil:
    cdef Rows target = Rows(tile.at[0], job.nest.stride[0][1], job.target_itemsize)
    cdef Rows source = Rows(tile.at[1], job.nest.stride[1][1], job.source_itemsize)
    if job.method == BY_ROWS:
        copy_rows(tile.rows, tile.columns, source, target)
    elif job.method == BY_REPEATING:
        copy_rows(tile.rows, 1, source, target)
        _repeat_first_column(tile.rows, tile.columns, target)
    elif job.method == BY_READING:
        _read_tile(job, tile, target)
    else:
        source.pitch = job.nest.stride[1][0]
        if source.itemsize == DOUBLE:
            _transpose(doubles, tile.columns, tile.rows, source, target)
        elif source.itemsize == target.itemsize == SINGLE:
            _transpose(floats, tile.columns, tile.rows, source, target)
        else:
            _transpose_halves(tile.columns, tile.rows, source, target, <char*>mine(job.widened))


cdef void _read_tile(const Job* job, Tile tile, Rows target) noexcept nogil:
    cdef Rectangle source = job.source
    source.first = tile.at[1]
    source.pitch, source.step = job.nest.stride[1][1], job.nest.stride[1][0]
    if target.itemsize == DOUBLE:
        doubles.read(source, tile.rows, tile.columns, <double*>target.first, target.pitch // DOUBLE)
    else:
        floats.read(source, tile.rows, tile.columns, <float*>target.first, target.pitch // SINGLE)


cdef void copy_rows(Index rows, Index columns, Rows source, Rows target) noexcept nogil:
    """Copy a rectangle. Items of different sizes are float16 and float32."""
    cdef Index size = columns * source.itemsize, row
    if source.pitch == size and target.pitch == columns * target.itemsize:
        rows, columns, size = 1, rows * columns, rows * size
    if size < LONG_ROW_BYTES and source.itemsize == target.itemsize != HALF:
        floats.interleave(rows, size // SINGLE, 1, <float*>source.first, source.pitch // SINGLE, 0,
                          <float*>target.first, target.pitch // SINGLE)
        return
    for row in range(rows):
        if source.itemsize == target.itemsize:
            memcpy(target.first + row * target.pitch, source.first + row * source.pitch, size)
        elif source.itemsize == HALF:
            floats.widen(columns, <Half*>(source.first + row * source.pitch),
                         <float*>(target.first + row * target.pitch))
        else:
            floats.narrow(columns, <float*>(source.first + row * source.pitch),
                          <Half*>(target.first + row * target.pitch))


cdef void _repeat_first_column(Index rows, Index columns, Rows target) noexcept nogil:
    cdef Index row
    cdef char* first
    for row in range(rows):
        first = target.first + row * target.pitch
        if target.itemsize == HALF:
            fill_n(<uint16_t*>first + 1, columns - 1, (<uint16_t*>first)[0])
        elif target.itemsize == SINGLE:
            fill_n(<uint32_t*>first + 1, columns - 1, (<uint32_t*>first)[0])
        else:
            fill_n(<uint64_t*>first + 1, columns - 1, (<uint64_t*>first)[0])


cdef void _transpose_halves(
    Index rows, Index columns, Rows source, Rows target, char* scratch
) noexcept nogil:
    """Transpose as float32, with a stop in `scratch` for each side that is float16."""
    cdef Rows before = source, after = target
    if source.itemsize == HALF:
        before = Rows(scratch, columns * SINGLE, SINGLE)
        copy_rows(rows, columns, source, before)
    if target.itemsize == HALF:
        after = Rows(scratch + rows * columns * SINGLE, rows * SINGLE, SINGLE)
    _transpose(floats, rows, columns, before, after)
    if target.itemsize == HALF:
        copy_rows(columns, rows, after, target)


cdef void _transpose(
    const Loops[real]* simd, Index rows, Index columns, Rows source, Rows target
) noexcept nogil:
    simd.transpose(rows, columns, <real*>source.first, source.pitch // <Index>sizeof(real),
                   <real*>target.first, target.pitch // <Index>sizeof(real))
