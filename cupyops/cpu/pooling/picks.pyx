"""How work through stored indices is shared out.

To read through them, a task takes a chunk of indices. To write, it owns a band of cells in a block
of lanes, and goes through the chunks in order. Where there are several bands, a survey first notes
where each chunk points, so that a band skips the others. Since a long window's neighbours mostly
share its maximum, its length matters little. Bands that are as few as the threads need less
precision, so there the windows' places stand in for the indices.
"""

import math

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange

from cupyops.cpu.pooling.axes cimport SLIDING, Axis, read_axes, window_at
from cupyops.cpu.pooling.indices cimport reach_of
from cupyops.cpu.pooling.stacks cimport describe
from cupyops.cpu.runtime.boundary cimport load_indices
from cupyops.cpu.runtime.counting cimport block_of, ceil_div, round_up, take_digit
from cupyops.cpu.runtime.feature_maps cimport is_channels_last
from cupyops.cpu.runtime.room cimport room_for
from cupyops.cpu.runtime.team cimport team_for
from cupyops.cpu.simd.loops cimport Span

cnp.import_array()

cdef enum:
    STRIPES = 64
    CHUNK_ELEMENTS = 4096
    CLEARED_CELLS = 2048  # of small planes that are written together
    LINE_LANES = 16  # which fill a cache line, if they are innermost
    BOX_LANES = 8  # planes that go through an image's boxes together, so that each is a long read
    CACHED_SUMS = 1 << 19  # bytes


@cython.final
cdef class Picks:
    """Indices that each choose among the `size` cells of a plane, in `batch` items of a source.

    They move `values` into `result`, whose layout the loops follow.
    """

    def __init__(self, ndarray indices, boxes, selection, ndarray values, ndarray result):
        source, rank, self.window = selection
        cdef bint as_it_is = cnp.PyArray_ISSIGNED(indices) and cnp.PyArray_ITEMSIZE(indices) >= 4
        self.array = indices if as_it_is else load_indices(indices)
        self.rank, self.by_pixel = rank, is_channels_last(result, rank)
        self.fewest_lanes = LINE_LANES if is_channels_last(values, rank) else 1
        describe(&self.indices, self.array, rank, self.by_pixel)
        self.batch, self.size = math.prod(source[:-rank - 1]), math.prod(source[-rank:])
        if boxes is not None:
            self.images = ImageOrder(boxes, self.batch)
        self.team = team_for(cnp.PyArray_SIZE(indices) + cnp.PyArray_SIZE(result), indices)
        self.team.itemsize = 1

    cdef void cut_lanes(self, Index block) noexcept:
        self.block = max(min(max(block, self.fewest_lanes), self.indices.lanes), 1)
        self.blocks = ceil_div(self.indices.lanes, self.block)

    cdef void cut_chunks(self) except *:
        self.chunk = SHORT_CHUNK if self.repeats else ceil_div(CHUNK_ELEMENTS, self.block)
        if self.bands > 1:
            self.chunk = min(self.chunk, SHORT_CHUNK)
        self.chunks = ceil_div(self.indices.cells.elements, self.chunk)
        self.index_room = self.scratch_for(&self.indices)

    cdef Scratch scratch_for(self, const Stack* stack) except *:
        """Allocate what `fetch` needs for a chunk of a stack."""
        if stack.in_place:
            return Scratch(NULL, 0, False)
        return self.team.scratch(min(self.chunk, stack.cells.elements) * self.block
                                 * stack.itemsize)

    cdef void cut_for_reading(self) except *:
        cdef Index planes = CHUNK_ELEMENTS // max(self.indices.cells.elements, 1)
        self.cut_lanes(self.indices.lanes if self.by_pixel else planes)
        self.cut_chunks()

    cdef void cut_bands(self, Index sum_size, Index itemsize) except *:
        """Cut up a source whose elements have `itemsize` bytes.

        Each cell of a band needs `sum_size` bytes of scratch for each lane, which may be none.
        """
        cdef Index threads = self.team.threads, plane = self.size * sum_size
        cdef Index source = self.batch * self.indices.lanes * self.size * itemsize
        cdef Index lanes = _lanes_to_own(self, sum_size)
        if sum_size and not self.by_pixel:
            lanes = min(lanes, room_for(lanes * plane, source, threads) // plane)
        self.cut_lanes(lanes)
        cdef Index tasks = self.batch * self.blocks, sums = self.block * plane
        cdef Index bands = self.team.pieces(tasks, threads) if tasks < threads else 1
        cdef Index room = room_for(sums, source, threads)
        if sums > room:  # bands that stay in cache are best, but each looks at every chunk's reach
            bands = max(bands, ceil_div(sums, room), min(sums // CACHED_SUMS, STRIPES))
        self.band = ceil_div(self.size, bands)
        self.bands = ceil_div(self.size, self.band)
        self.cut_chunks()
        if self.bands > 1:
            _survey(self, self.window is not None and sums <= room)
        self.team.threads = max(min(threads, self.count_bands()), 1)


cdef Index _lanes_to_own(Picks picks, Index sum_size) noexcept:
    cdef Index pieces = picks.team.pieces(picks.batch, picks.team.threads)
    cdef Index lanes = ceil_div(picks.indices.lanes, pieces)
    cdef bint has_boxes = picks.images is not None
    if picks.by_pixel:
        return LINE_LANES if has_boxes and sum_size else round_up(lanes, LINE_LANES)
    return min(lanes, BOX_LANES if has_boxes else CLEARED_CELLS // picks.size)


cdef void _survey(Picks picks, bint by_windows) except *:
    cdef Axis axes[3]
    if by_windows:
        read_axes(picks.window, axes)
    cdef Index i, count = picks.count_chunks()
    picks.reaches = <Reach*>picks.team.shared(count * sizeof(Reach))
    while (picks.size - 1) >> picks.stripe_shift >= STRIPES:
        picks.stripe_shift += 1
    for i in prange(count, nogil=True, num_threads=picks.team.threads, schedule="guided"):
        if by_windows:
            picks.reaches[i] = _reach_of_windows(axes, picks.chunk_at(i).cells)
        else:
            picks.reaches[i] = reach_of(picks.indices_of(picks.chunk_at(i)), picks.size,
                                        picks.stripe_shift)


cdef Reach _reach_of_windows(const Axis* axes, Span windows) noexcept nogil:
    cdef Index i, first = windows.start, last = first + windows.count - 1, pitch = 1
    cdef Index low, high
    cdef Span inputs
    cdef Reach reach = Reach(0, 0, ~<uint64_t>0)
    for i in range(2, -1, -1):
        low, high = take_digit(&first, axes[i].outputs), take_digit(&last, axes[i].outputs)
        inputs = _inputs_of(axes + i, low, high) if first == last else Span(0, axes[i].size)
        reach.low += inputs.start * pitch
        reach.high += (inputs.start + inputs.count - 1) * pitch
        pitch *= axes[i].size
    return reach


cdef Span _inputs_of(const Axis* axis, Index first, Index last) noexcept nogil:
    """A range that holds the inputs of these windows, and of those between."""
    cdef Index start = window_at(axis, first).start
    cdef Span final = window_at(axis, last)
    cdef Index stop = final.start + final.count
    if axis.kind == SLIDING:  # a dilated window at the border may skip what its neighbour reads
        start = min(max(first * axis.stride - axis.before, 0), axis.size - 1)
        stop = last * axis.stride - axis.before + (axis.kernel - 1) * axis.dilation + 1
    return Span(start, min(max(stop, 1), axis.size) - start)


cdef Walk walk_for(Picks picks, Index task, bint backwards) noexcept nogil:
    """Start before the first chunk of band number `task`, or after each item's last."""
    cdef Walk walk
    walk.band.cells = take_block(&task, picks.band, picks.size)
    walk.block = take_digit(&task, picks.blocks)
    walk.band.lanes = walk.chunk.lanes = block_of(walk.block, picks.block, picks.indices.lanes)
    walk.band.item, walk.chunks_done, walk.backwards = task, 0, backwards
    if picks.images is None:
        walk.position, walk.stop = task, task + 1
    else:
        walk.position, walk.stop = picks.images.starts[task], picks.images.starts[task + 1]
    cdef Index first = walk.band.cells.start, last = first + walk.band.cells.count - 1
    if picks.reaches:
        walk.stripes = <uint64_t>2 << (last >> picks.stripe_shift)
        walk.stripes -= <uint64_t>1 << (first >> picks.stripe_shift)
    return walk


cdef bint advance(Picks picks, Walk* walk) noexcept nogil:
    """Go to the next chunk, or say that there is none."""
    cdef Index item, number, first
    while walk.position < walk.stop:
        item = _item_at(picks, walk.position)
        first = (item * picks.blocks + walk.block) * picks.chunks
        while walk.chunks_done < picks.chunks:
            number = picks.chunks - 1 - walk.chunks_done if walk.backwards else walk.chunks_done
            walk.chunks_done += 1
            if picks.reaches == NULL or _reaches(picks.reaches + first + number, walk):
                walk.chunk.item = item
                walk.chunk.cells = block_of(number, picks.chunk, picks.indices.cells.elements)
                walk.next_item = _item_at(picks, min(walk.position + 1, walk.stop - 1))
                return True
        walk.position, walk.chunks_done = walk.position + 1, 0
    return False


cdef inline Index _item_at(Picks picks, Index position) noexcept nogil:
    return position if picks.images is None else picks.images.order[position]


cdef inline bint _reaches(const Reach* reach, const Walk* walk) noexcept nogil:
    cdef Index first = walk.band.cells.start, stop = first + walk.band.cells.count
    return reach.stripes & walk.stripes != 0 and reach.low < stop and reach.high >= first
