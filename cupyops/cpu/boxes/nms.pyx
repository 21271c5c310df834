"""Intersection over union, and non-maximum suppression.

Boxes are held as columns, one row per coordinate and one for the sizes, so that the compiler can
vectorise one box against many. There is no fused multiply-add: every build keeps the same boxes.
"""

cimport numpy as cnp
from cython.parallel cimport prange
from libc.math cimport INFINITY, nextafterf
from libc.stdint cimport int64_t
from numpy cimport PyArray_TYPE, ndarray

from cupyops.cpu.loops cimport Index, real
from cupyops.cpu.runtime cimport Team, data, dense, dense_as, empty, is_double, team_for

cnp.import_array()

cdef enum:
    # Kept boxes tried at once, before asking whether one of them suppresses the candidate.
    BLOCK = 128


cdef struct Columns:
    void* values
    Index rank, capacity


cdef Columns _columns_for(Team team, ndarray boxes) except *:
    cdef Index count = boxes.shape[0], width = boxes.shape[1]
    return Columns(team.shared((width + 1) * count), width // 2, count)


cdef inline real _size_of(real* box, Index rank) noexcept nogil:
    cdef real size = (box[rank] - box[0]) * (box[rank + 1] - box[1])
    return size * (box[5] - box[2]) if rank == 3 else size


cdef inline void _put(Columns columns, Index at, real* box) noexcept nogil:
    cdef real* values = <real*>columns.values + at
    cdef Index i
    for i in range(2 * columns.rank):
        values[i * columns.capacity] = box[i]
    values[2 * columns.rank * columns.capacity] = _size_of(box, columns.rank)


cdef inline real _overlap(real start, real end, real other_start, real other_end) noexcept nogil:
    cdef real overlap = min(end, other_end) - max(start, other_start)
    return overlap if overlap > 0 else 0


cdef void _iou_with(
    real* box, Columns columns, Index first, Index count, real* iou
) noexcept nogil:
    """Write the IoU of `box` with `count` of the columns."""
    cdef Index axis, j, rank = columns.rank, pitch = columns.capacity
    cdef real* others = <real*>columns.values + first
    cdef real* starts
    cdef real start, end, overlap, union, size = _size_of(box, rank)
    for axis in range(rank):
        start, end, starts = box[axis], box[rank + axis], others + axis * pitch
        for j in range(count):
            overlap = _overlap(start, end, starts[j], starts[rank * pitch + j])
            iou[j] = iou[j] * overlap if axis else overlap
    for j in range(count):
        union = size + others[2 * rank * pitch + j] - iou[j]
        overlap = iou[j] / union
        iou[j] = overlap if union != 0 else 0


def box_iou(given1, given2):
    cdef ndarray boxes1 = dense(given1), boxes2 = dense(given2)
    cdef ndarray iou = empty((len(boxes1), len(boxes2)), PyArray_TYPE(boxes1))
    if is_double(iou):
        _fill_iou(<double*>data(boxes1), len(boxes1), boxes2, <double*>data(iou))
    else:
        _fill_iou(<float*>data(boxes1), len(boxes1), boxes2, <float*>data(iou))
    return iou


cdef void _fill_iou(real* boxes, Index count, ndarray others, real* iou) except *:
    cdef Team team = team_for(count * len(others), others)
    cdef Columns columns = _columns_for(team, others)
    cdef Index i, width = 2 * columns.rank
    for i in range(columns.capacity):
        _put(columns, i, <real*>data(others) + i * width)
    cdef int threads = team.threads
    for i in prange(count, nogil=True, num_threads=threads):
        _iou_with(boxes + i * width, columns, 0, columns.capacity, iou + i * columns.capacity)


def nms(given, given_classes, double threshold):
    cdef ndarray boxes = dense(given), keep = empty((len(given),), cnp.NPY_BOOL)
    cdef ndarray classes = None if given_classes is None else dense_as(given_classes, cnp.NPY_INT64)
    cdef Team team = team_for(0, boxes)
    cdef Columns kept = _columns_for(team, boxes)
    cdef const int64_t* labels = <int64_t*>data(classes)
    # A float32 exceeds the threshold exactly if it exceeds the threshold rounded down.
    cdef float below = <float>threshold
    if below > threshold:
        below = nextafterf(below, -INFINITY)
    if is_double(boxes):
        _suppress[double](<double*>data(boxes), labels, threshold, kept, <char*>data(keep))
    else:
        _suppress[float](<float*>data(boxes), labels, below, kept, <char*>data(keep))
    return keep


cdef void _suppress(
    real* boxes, const int64_t* classes, real threshold, Columns kept, char* keep
) noexcept:
    cdef Index i, count = 0, width = 2 * kept.rank
    with nogil:
        for i in range(kept.capacity):
            if classes != NULL and i > 0 and classes[i] != classes[i - 1]:
                count = 0
            keep[i] = not _is_suppressed(boxes + i * width, kept, count, threshold)
            if keep[i]:
                _put(kept, count, boxes + i * width)
                count += 1


cdef bint _is_suppressed(real* box, Columns kept, Index count, real threshold) noexcept nogil:
    cdef real iou[BLOCK]
    cdef Index j, length, first = 0
    cdef int above = 0
    while first < count and not above:
        length = min(count - first, BLOCK)
        _iou_with(box, kept, first, length, iou)
        for j in range(length):
            above |= iou[j] > threshold
        first += length
    return above
