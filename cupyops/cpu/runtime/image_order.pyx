"""Boxes sorted by image."""

import numpy as np

from numpy cimport import_array

from cupyops.cpu.runtime.boundary cimport data, is_double, load_boxes

import_array()


cdef class ImageOrder:
    """Image `n` has the boxes ``order[starts[n]:starts[n + 1]]``, in their given order.

    ``image[k]`` is box k's image, or -1. Boxes with no image come last, as if of image `batch`.
    """

    def __init__(self, given, Index batch):
        cdef ndarray boxes = load_boxes(given)
        cdef Index k, n, count = boxes.shape[0], width = boxes.shape[1]
        self.storage = np.zeros(2 * count + batch + 3, np.intp)
        self.batch, self.image = batch, <Index*>data(self.storage)
        self.order, self.starts = self.image + count, self.image + 2 * count

        # A counting sort, in which ends[n] moves from the start of image n's boxes to their end.
        cdef Index* ends = self.starts + 1
        cdef double value
        for k in range(count):
            if is_double(boxes):
                value = (<double*>data(boxes))[k * width]
            else:
                value = (<float*>data(boxes))[k * width]
            self.image[k] = image_named(value, batch)
            if self.image[k] >= 0:
                ends[self.image[k] + 1] += 1
        for n in range(batch):
            ends[n + 1] += ends[n]
            self.most = max(self.most, ends[n + 1] - ends[n])
        for k in range(count):
            n = self.image[k] if self.image[k] >= 0 else batch
            self.order[ends[n]] = k
            ends[n] += 1
