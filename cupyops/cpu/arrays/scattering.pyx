"""Adding terms to the elements that index arrays pick, in the order of the indices.

`picks` has a flat int64 array for each of the target's first axes. A negative index counts from
the end.
"""

cimport numpy as cnp
from cython.parallel cimport prange
from libc.stdint cimport int64_t, uint16_t, uint64_t
from numpy cimport NPY_INT64, ndarray

from cupyops.cpu.runtime.boundary cimport LONGEST_SCATTER, data, empty, is_double, load, load_as
from cupyops.cpu.runtime.counting cimport ceil_div
from cupyops.cpu.runtime.nests cimport (
    ROW_TILE,
    Nest,
    Tile,
    count_tiles,
    describe,
    tile_of,
    whole_vectors,
)
from cupyops.cpu.runtime.team cimport team_for
from cupyops.cpu.simd.loops cimport Index, real

cnp.import_array()

cdef enum:
    SHORTEST_RUN = 256  # of a picked row, that is worth a thread of its own
    PICKS_PER_COUNTER = 32


ctypedef fused total:
    float
    double


cdef struct Job:
    Nest nest  # over the axes that are not picked
    const int64_t* places  # in bytes
    Index count, term_pitch
    bint picks_innermost


def is_crowded(ndarray target, picks):
    """Say whether one element may get more terms than a float32 sum can bear."""
    cdef Index i, count = len(picks[0])
    if count <= LONGEST_SCATTER:
        return False
    # Places share counters by a hash, so a count is never too low.
    cdef int bits = len(bin(count // PICKS_PER_COUNTER)) - len("0b")
    cdef ndarray places = _places(target, picks)
    cdef ndarray counters = empty((<Index>1 << bits,), cnp.NPY_UINT16)
    cdef uint16_t* counter
    counters.fill(0)
    for i in range(count):
        counter = <uint16_t*>data(counters)
        counter += (<uint64_t*>data(places))[i] * 0x9E3779B97F4A7C15ULL >> (64 - bits)
        counter[0] += 1
        if counter[0] > LONGEST_SCATTER:
            return True
    return False


def add_at(ndarray target, picks, ndarray terms):
    """Do ``np.add.at(target, picks, terms)``, to float32 or float64 that is no narrower than them.

    Neither array is empty.
    """
    if cnp.PyArray_TYPE(terms) == cnp.NPY_FLOAT16 or not cnp.PyArray_ISBEHAVED_RO(terms):
        terms = load(terms)
    cdef ndarray places = _places(target, picks)
    cdef Job job
    job.places, job.count, job.term_pitch = <int64_t*>data(places), len(terms), terms.strides[0]
    describe(&job.nest, target[(0,) * len(picks) + (...,)], terms[0, ...], terms[0, ...])
    cdef int threads = team_for(cnp.PyArray_SIZE(terms), terms).threads
    _cut_into_tiles(&job, abs(target.strides[len(picks) - 1]), threads)
    if is_double(terms):
        _add(&job, <double*>NULL, <double*>NULL, threads)
    elif is_double(target):
        _add(&job, <double*>NULL, <float*>NULL, threads)
    else:
        _add(&job, <float*>NULL, <float*>NULL, threads)


cdef ndarray _places(ndarray target, picks):
    cdef ndarray indices, places = empty((len(picks[0]),), NPY_INT64)
    cdef int64_t* place = <int64_t*>data(places)
    cdef Index axis, i, index, size, stride
    for axis in range(len(picks)):
        indices = load_as(picks[axis], NPY_INT64)
        size, stride = target.shape[axis], target.strides[axis]
        for i in range(places.shape[0]):
            index = (<int64_t*>data(indices))[i]
            if not -size <= index < size:
                raise IndexError(f"index {index} is out of bounds for an axis of size {size}")
            place[i] = (place[i] if axis else 0) + (index + size * (index < 0)) * stride
    return places


cdef void _cut_into_tiles(Job* job, Index pick_stride, int threads) noexcept:
    """A tile owns its elements of every picked row, so repeated indices cannot race."""
    cdef Nest* nest = &job.nest
    job.picks_innermost = nest.size[0] == 1 or pick_stride < abs(nest.stride[0][0])
    cdef Index shortest = 1 if job.picks_innermost else SHORTEST_RUN
    nest.block[0] = whole_vectors(nest.size[0], max(ceil_div(nest.size[0], threads), shortest))
    nest.block[1] = max(ROW_TILE // (nest.block[0] * job.count), 1)


cdef void _add(const Job* job, total* sums, real* terms, int threads) noexcept:
    """The two pointers only name the types."""
    cdef Index task, tasks = count_tiles(&job.nest)
    threads = min(threads, tasks)
    for task in prange(tasks, nogil=True, num_threads=threads, schedule="static"):
        _add_tile(job, tile_of(&job.nest, task), sums, terms)


cdef void _add_tile(const Job* job, Tile tile, total* sums, real* terms) noexcept nogil:
    cdef Index step = job.nest.stride[0][0] // <Index>sizeof(total)
    cdef Index term_step = job.nest.stride[1][0] // <Index>sizeof(real)
    cdef Index row, i, j
    cdef char* target
    cdef char* source
    for row in range(tile.rows):
        target = tile.at[0] + row * job.nest.stride[0][1]
        source = tile.at[1] + row * job.nest.stride[1][1]
        if job.picks_innermost:
            for j in range(tile.columns):
                for i in range(job.count):
                    sums = <total*>(target + job.places[i])
                    terms = <real*>(source + i * job.term_pitch)
                    sums[j * step] += <total>terms[j * term_step]
        else:
            for i in range(job.count):
                _add_run(tile.columns, <total*>(target + job.places[i]), step,
                         <real*>(source + i * job.term_pitch), term_step)


cdef inline void _add_run(
    Index count, total* sums, Index step, const real* terms, Index term_step
) noexcept nogil:
    """The compiler makes vectors of the first two loops."""
    cdef Index j
    cdef total term = <total>terms[0]
    if step == 1 and term_step == 1:
        for j in range(count):
            sums[j] += <total>terms[j]
    elif step == 1 and term_step == 0:
        for j in range(count):
            sums[j] += term
    else:
        for j in range(count):
            sums[j * step] += <total>terms[j * term_step]
