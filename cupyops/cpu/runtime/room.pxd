# How much scratch space a thread may take for its tile of an array.

from cupyops.cpu.simd.loops cimport Index


cdef enum:
    LEAST_ROOM = 1 << 18
    LARGE_ARRAY = 1 << 25
    WHOLE_ROOM = 5 << 20  # for a whole image of a smaller array, which then need not be cut
    ROOM_SHARE = 16  # otherwise, all threads together take one part in this many


cdef inline Index room_for(Index image, Index array, Index threads) noexcept:
    """All in bytes, where `image` is what a tile of a whole image would take."""
    if array < LARGE_ARRAY and image <= WHOLE_ROOM:
        return WHOLE_ROOM
    return max(array // (ROOM_SHARE * threads), LEAST_ROOM)
