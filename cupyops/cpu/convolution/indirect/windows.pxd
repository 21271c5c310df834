# The tables that say where a block of outputs finds its pixels; see WindowTable in panels.hpp.
#
# Outputs are numbered through the rows, slices and images, so no shape of plane wastes a tile.

from libc.string cimport memset
from libcpp.vector cimport vector

from cupyops.cpu.convolution.dimensions cimport Axis, Dimensions
from cupyops.cpu.convolution.loops cimport NARROW_ROWS, WindowTable
from cupyops.cpu.runtime.counting cimport round_up, steps_inside, take_digit, volume
from cupyops.cpu.runtime.team cimport Scratch, Team, mine
from cupyops.cpu.simd.loops cimport Index, Span, Step, Steps


cdef struct Tap:
    Index shift[3]  # of its pixel, from the output's place times the stride
    Index weight  # its place in a filter


cdef struct PhaseTaps:
    Index place[3]
    Span taps  # among those of all the phases


cdef struct Tables:
    Dimensions* dims
    const Tap* taps
    Index pitch  # between the taps' rows of pointers
    const char* x
    const void* zeros
    Index pixel_bytes
    Scratch space  # for a thread's targets, then its steps, then its sources
    Index most_taps


cdef inline void read_taps(list phase_taps, vector[PhaseTaps]* phases, vector[Tap]* taps) except *:
    cdef PhaseTaps phase
    cdef Tap tap
    for place, listed in phase_taps:
        phase.place = place
        phase.taps = Span(taps.size(), len(listed))
        phases.push_back(phase)
        for shift, weight in listed:
            tap.shift, tap.weight = shift, weight
            taps.push_back(tap)


cdef inline Index all_outputs(Dimensions* dims) noexcept nogil:
    return dims.batch * dims.axes[0].outputs * dims.axes[1].outputs * dims.axes[2].outputs


cdef inline Tables tables_for(
    Dimensions* dims, const Tap* taps, Index most_taps, Index outputs, const void* x, Team team
) except *:
    """Make room for each thread to list this many outputs."""
    cdef Tables tables
    cdef Index planes = dims.groups * dims.channels, itemsize = team.itemsize
    tables.dims, tables.taps, tables.x = dims, taps, <const char*>x
    tables.pitch, tables.pixel_bytes = round_up(outputs, NARROW_ROWS), planes * itemsize
    tables.zeros = memset(team.shared(planes), 0, planes * itemsize)
    cdef Index for_taps = most_taps * (sizeof(Step) + tables.pitch * sizeof(void*))
    tables.space = team.scratch((tables.pitch * sizeof(Index) + for_taps) // itemsize)
    tables.most_taps = most_taps
    return tables


cdef inline WindowTable list_windows(Tables* tables, PhaseTaps* phase, Span outputs) noexcept nogil:
    """List one phase of some outputs. Taps that lie in the padding for them all are left out."""
    cdef Dimensions* dims = tables.dims
    cdef Index* targets = <Index*>mine(tables.space)
    cdef Step* steps = <Step*>(targets + tables.pitch)
    cdef const void** sources = <const void**>(steps + tables.most_taps)
    cdef const Tap* taps = tables.taps + phase.taps.start
    cdef Index at[3]
    cdef Index i, t, length, listed, count = 0, used = 0, image = outputs.start
    for i in range(2, -1, -1):
        at[i] = take_digit(&image, dims.axes[i].outputs)
    for t in range(phase.taps.count):
        steps[t].left = 0  # for now, whether the tap reads the input
    while outputs.count:
        length = min(outputs.count, dims.axes[2].outputs - at[2])
        listed = _list_targets(dims, phase, image, at, length, targets + count)
        for t in range(phase.taps.count if listed else 0):
            steps[t].left |= _list_sources(tables, taps + t, image, at, listed,
                                           sources + t * tables.pitch + count)
        count += listed
        outputs.count -= length
        image += _start_next_row(dims, at)
    for t in range(phase.taps.count):
        if steps[t].left:
            steps[used] = Step(t * tables.pitch, taps[t].weight)
            used += 1
    for i in range(count, round_up(count, NARROW_ROWS)):
        targets[i] = targets[i - 1]
        for t in range(used):
            sources[steps[t].left + i] = sources[steps[t].left + i - 1]
    return WindowTable(count, Steps(steps, used), sources, targets)


cdef inline bint _start_next_row(Dimensions* dims, Index* at) noexcept nogil:
    """Say whether that row is in the next image."""
    cdef Index i
    at[2] = 0
    for i in range(1, -1, -1):
        at[i] += 1
        if at[i] < dims.axes[i].outputs:
            return False
        at[i] = 0
    return True


cdef inline Index _list_targets(
    Dimensions* dims, PhaseTaps* phase, Index image, const Index* at, Index length, Index* targets
) noexcept nogil:
    """List a piece of a row, and count its results. A last output's may lie past the edge."""
    cdef Index i, place = 0, pixel = image, planes = dims.groups * dims.filters
    for i in range(3):
        place = at[i] * dims.phases[i] + phase.place[i]
        if place >= dims.target_size[i]:
            return 0
        pixel = pixel * dims.target_size[i] + place
    cdef Index step = dims.phases[2] * planes
    length -= place + (length - 1) * dims.phases[2] >= dims.target_size[2]
    for i in range(length):
        targets[i] = pixel * planes + i * step
    return length


cdef inline bint _list_sources(
    Tables* tables, const Tap* tap, Index image, const Index* at, Index length, const void** sources
) noexcept nogil:
    """List one tap of a piece of a row, and say whether any of it reads the input."""
    cdef const Axis* axes = tables.dims.axes
    cdef const void* zeros = tables.zeros
    cdef Index i, z = at[0] * axes[0].stride + tap.shift[0]
    cdef Index y = at[1] * axes[1].stride + tap.shift[1]
    cdef Index x = at[2] * axes[2].stride + tap.shift[2], step = axes[2].stride * tables.pixel_bytes
    cdef Span inside = Span(0, 0)
    if 0 <= z < axes[0].size and 0 <= y < axes[1].size:
        inside = steps_inside(x, axes[2].stride, length, axes[2].size)
    for i in range(inside.start):
        sources[i] = zeros
    for i in range(inside.start + inside.count, length):
        sources[i] = zeros
    if not inside.count:
        return False
    x += inside.start * axes[2].stride + (z * axes[1].size + y) * axes[2].size
    cdef const char* first = tables.x + (image * volume(tables.dims.size) + x) * tables.pixel_bytes
    for i in range(inside.count):
        sources[inside.start + i] = first + i * step
    return True
