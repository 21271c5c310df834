# The tables of steps.py, as the kernels read them.

from libcpp.vector cimport vector
from numpy cimport ndarray

from cupyops.cpu.convolution.dimensions cimport Axis
from cupyops.cpu.runtime.boundary cimport data
from cupyops.cpu.runtime.counting cimport steps_inside
from cupyops.cpu.simd.loops cimport Index, Span, Step, Steps


cdef struct Phase:
    Index place[3]
    Span depth  # its first tap in depth, and how many it has
    Index depth_step
    Index rows, row_step  # its taps along y, and the distance between their weights
    Steps steps[2]  # of the first tap in depth: for a whole block of channels, and for a part


cdef inline void read_phases(list phase_steps, vector[Phase]* phases) except *:
    """The caller must keep the tables alive."""
    cdef Phase phase
    cdef Index i
    cdef ndarray table
    for place, (z, y, _), tables in phase_steps:
        for i in range(3):
            phase.place[i] = place[i]
        phase.depth, phase.depth_step = Span(z.taps.start, len(z.taps)), z.taps.step
        phase.rows, phase.row_step = len(y.taps), y.weights.step
        for i in range(2):
            table = tables[i]
            phase.steps[i] = Steps(<Step*>data(table), len(table) // max(phase.depth.count, 1))
        phases.push_back(phase)


cdef inline Steps all_steps(Phase* phase, bint partial) noexcept nogil:
    return Steps(phase.steps[partial].at, phase.steps[partial].count * phase.depth.count)


cdef inline Steps steps_of_slice(
    Phase* phase, bint partial, const Axis* depth, Index z
) noexcept nogil:
    """The steps of one slice of outputs, without the taps in the depth's padding."""
    cdef Span taps = steps_inside(
        z * depth.stride + depth.shift + phase.depth.start * depth.dilation,
        phase.depth_step * depth.dilation, phase.depth.count, depth.size,
    )
    cdef Steps steps = phase.steps[partial]
    return Steps(steps.at + taps.start * steps.count, taps.count * steps.count)
