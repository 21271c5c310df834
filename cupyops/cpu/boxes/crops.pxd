# What both directions of ROI pooling share. A crop is a channels-last copy of part of an image, for
# one block of channels, so that vectors lie across those.

from libcpp.vector cimport vector
from numpy cimport PyArray_NBYTES, ndarray

from cupyops.cpu.boxes.bins cimport BinTable
from cupyops.cpu.boxes.cuboids cimport Cuboid
from cupyops.cpu.runtime.channels_last cimport block_width
from cupyops.cpu.runtime.counting cimport volume
from cupyops.cpu.runtime.room cimport room_for
from cupyops.cpu.runtime.team cimport Team
from cupyops.cpu.simd.loops cimport Bins, Index, Span, real


cdef enum:
    BLOCK_BYTES = 128
    WIDEST_BLOCK = 32  # channels
    PIECE_BYTES = 1 << 18  # of a crop that serves one box, and of the bins that are held at once
    LARGEST_CROP = 1 << 23  # bytes


cdef inline vector[Span] channel_blocks(Index channels, Index itemsize) except *:
    """Cut the channels into blocks that the loops take, the widest first."""
    cdef vector[Span] blocks
    cdef Index first = 0
    while first < channels:
        blocks.push_back(Span(first, block_width(channels - first, BLOCK_BYTES // itemsize)))
        first += blocks.back().count
    return blocks


cdef inline Index largest_crop(BinTable table, ndarray images, Team team, Index width) noexcept:
    """Say how many pixels a thread's crop may have."""
    cdef Index pixel = width * team.itemsize
    cdef Index room = room_for(volume(table.size) * pixel, PyArray_NBYTES(images), team.threads)
    return min(room, LARGEST_CROP) // pixel


cdef inline real* rounded_weights(BinTable table, Team team, real* _type) except NULL:
    cdef real* weights = <real*>team.shared(table.weights.size())
    cdef size_t i
    for i in range(table.weights.size()):
        weights[i] = <real>table.weights[i]
    return weights


cdef inline Bins bins_over(BinTable table, Index box, Cuboid part, Cuboid crop) noexcept nogil:
    """Describe a part of a box's bins to the loops."""
    cdef Bins bins
    cdef Index axis, pitch = 1, image_pitch = 1
    bins.origin = 0
    bins.ahead[0] = bins.ahead[1] = NULL
    for axis in range(2, -1, -1):
        bins.count[axis] = part.axis[axis].count
        bins.spans[axis] = table.spans_of(box, axis) + part.axis[axis].start
        bins.pitch[axis], bins.image_pitch[axis] = pitch, image_pitch
        bins.origin -= crop.axis[axis].start * pitch
        pitch, image_pitch = pitch * crop.axis[axis].count, image_pitch * table.size[axis]
    return bins
