"""The threads of one kernel call, and their scratch space."""

from cupyops.cpu.runtime.threads import get_num_threads

cimport cython
cimport numpy as cnp

from cupyops.cpu.runtime.buffers cimport new_array
from cupyops.cpu.runtime.counting cimport ceil_div, round_up
from cupyops.cpu.simd.loops cimport Step

cnp.import_array()

cdef enum:
    # Less work than this, in elements touched, is over before a second thread has woken.
    PARALLEL_WORK = 1 << 15
    # Buffers start on a cache line of their own, and have room for a vector past their end.
    ALIGNMENT = 128


@cython.final
cdef class Team:
    """The threads of one kernel call, and the memory that they borrow until it returns.

    All of it is allocated before the threads start, so that running out raises MemoryError.
    """

    cdef Scratch scratch(self, Index count) except *:
        """Allocate `count` elements for each thread."""
        cdef Index pitch = round_up(count * self.itemsize, ALIGNMENT) + 2 * ALIGNMENT
        return Scratch(<char*>self.shared(pitch // self.itemsize * self.threads), pitch, False)

    cdef Scratch lanes(self, Index count, bint some_idle) except *:
        """Like `scratch`, for memory in which the loops may compute on lanes that nothing writes.

        Leftovers there could read as subnormal numbers, which are very slow on Intel's processors.
        So each thread zeroes its part, on first use.
        """
        cdef Scratch scratch = self.scratch(count)
        cdef Index thread
        scratch.zeroed = some_idle
        for thread in range(self.threads if some_idle else 0):
            scratch.base[(thread + 1) * scratch.pitch - 1] = True
        return scratch

    cdef void* shared(self, Index count) except NULL:
        """Allocate `count` elements for all threads together."""
        cdef cnp.npy_intp size = count * self.itemsize + 2 * ALIGNMENT
        cdef ndarray buffer = new_array(1, &size, cnp.NPY_UINT8, NULL)
        self.buffers.append(buffer)
        return buffer.data + (-<size_t>buffer.data) % ALIGNMENT

    cdef Steps steps(self, Index count, Index left_pitch, Index right_pitch) except *:
        """Make the steps of a plain matrix product, whose factors advance by these pitches."""
        cdef Step* steps = <Step*>self.shared(count * sizeof(Step) // self.itemsize)
        cdef Index k
        for k in range(count):
            steps[k] = Step(k * left_pitch, k * right_pitch)
        return Steps(steps, count)

    cdef Index pieces(self, Index tasks, Index most) noexcept:
        """Say into how many pieces, up to `most`, to cut each task to keep every thread busy."""
        cdef Index pieces = 1, total = tasks
        while pieces < most and ceil_div(total, self.threads) * self.threads * 10 > total * 11:
            pieces += 1
            total += tasks
        return pieces


cdef Team team_for(double work, ndarray like):
    """Gather a team for about this many element visits, on elements like those of `like`."""
    cdef Team team = Team.__new__(Team)
    team.threads = get_num_threads() if work >= PARALLEL_WORK else 1
    team.itemsize = cnp.PyArray_ITEMSIZE(like)
    team.buffers = []
    return team
