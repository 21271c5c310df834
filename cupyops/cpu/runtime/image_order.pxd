from numpy cimport ndarray

from cupyops.cpu.simd.loops cimport Index


cdef class ImageOrder:
    cdef ndarray storage
    cdef Index batch, most  # boxes in one image
    cdef Index* image
    cdef Index* order
    cdef Index* starts


cdef inline Index image_named(double value, Index batch) noexcept nogil:
    """The image that a box's first column names, or -1 if there is none."""
    return <Index>value if 0 <= value < batch and <Index>value == value else -1
