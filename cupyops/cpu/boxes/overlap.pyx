"""Intersection over union, and non-maximum suppression.

Boxes are held as columns (see overlap.hpp), so that one is compared with a vector of others.
"""

cimport numpy as cnp
from cython.parallel cimport prange
from libc.math cimport INFINITY, nextafterf
from libc.stdint cimport int64_t
from libc.string cimport memset
from numpy cimport PyArray_TYPE, ndarray

from cupyops.cpu.boxes.loops cimport BoxLoops, doubles, floats
from cupyops.cpu.runtime.boundary cimport data, is_double, load_as, load_boxes, stage, store
from cupyops.cpu.runtime.counting cimport skewed
from cupyops.cpu.runtime.team cimport Team, team_for
from cupyops.cpu.simd.loops cimport Index, real

cnp.import_array()


cdef struct Columns:
    void* values
    Index rank, count, pitch


cdef Columns _columns_for(Team team, ndarray boxes) except *:
    cdef Index count = boxes.shape[0], width = boxes.shape[1]
    cdef Index size = (width + 1) * skewed(count)
    # Zeros, since the lanes past the last box are computed on too.
    cdef void* values = memset(team.shared(size), 0, size * team.itemsize)
    return Columns(values, width // 2, count, skewed(count))


cdef inline real _size_of(real* box, Index rank) noexcept nogil:
    cdef real size = (box[rank] - box[0]) * (box[rank + 1] - box[1])
    return size * (box[5] - box[2]) if rank == 3 else size


cdef inline void _put(Columns columns, Index at, real* box) noexcept nogil:
    cdef real* values = <real*>columns.values + at
    cdef Index i
    for i in range(2 * columns.rank):
        values[i * columns.pitch] = box[i]
    values[2 * columns.rank * columns.pitch] = _size_of(box, columns.rank)


def box_iou(given1, given2, options, result):
    cdef ndarray iou = stage(result)
    cdef int dtype = PyArray_TYPE(iou)
    cdef ndarray boxes1 = load_as(given1, dtype), boxes2 = load_as(given2, dtype)
    if is_double(iou):
        _fill_iou(doubles, <double*>data(boxes1), len(boxes1), boxes2, <double*>data(iou))
    else:
        _fill_iou(floats, <float*>data(boxes1), len(boxes1), boxes2, <float*>data(iou))
    store(iou, result)


cdef void _fill_iou(
    const BoxLoops[real]* simd, real* boxes, Index count, ndarray others, real* iou
) except *:
    cdef Team team = team_for(count * len(others), others)
    cdef Columns columns = _columns_for(team, others)
    cdef Index i, width = 2 * columns.rank
    for i in range(columns.count):
        _put(columns, i, <real*>data(others) + i * width)
    cdef int threads = team.threads
    for i in prange(count, nogil=True, num_threads=threads):
        simd.ious(columns.rank, boxes + i * width, _size_of(boxes + i * width, columns.rank),
                  <real*>columns.values, columns.pitch, columns.count, iou + i * columns.count)


def nms(given, given_classes, double threshold, result):
    cdef ndarray boxes = load_boxes(given), keep = stage(result)
    cdef ndarray classes = load_as(given_classes, cnp.NPY_INT64)
    cdef Team team = team_for(0, boxes)
    cdef Columns kept = _columns_for(team, boxes)
    cdef const int64_t* labels = <int64_t*>data(classes)
    # A float32 exceeds the threshold exactly if it exceeds the threshold rounded down.
    cdef float below = <float>threshold
    if below > threshold:
        below = nextafterf(below, -INFINITY)
    if is_double(boxes):
        _suppress[double](doubles, <double*>data(boxes), labels, threshold, kept, <char*>data(keep))
    else:
        _suppress[float](floats, <float*>data(boxes), labels, below, kept, <char*>data(keep))
    store(keep, result)


cdef void _suppress(
    const BoxLoops[real]* simd, real* boxes, const int64_t* classes, real threshold, Columns kept,
    char* keep,
) noexcept:
    cdef Index i, count = 0, width = 2 * kept.rank
    cdef real* box
    with nogil:
        for i in range(kept.count):
            if classes != NULL and i > 0 and classes[i] != classes[i - 1]:
                count = 0
            box = boxes + i * width
            keep[i] = not simd.any_iou_above(kept.rank, box, _size_of(box, kept.rank),
                                             <real*>kept.values, kept.pitch, count, threshold)
            if keep[i]:
                _put(kept, count, box)
                count += 1
