"""The transpose of a convolution as it is defined: each output adds its filters to its window.

This serves where a correlation would not: when the stride has very many phases, when their taps lie
far apart, or when there are so few outputs that most taps would read padding.
"""

import math

import numpy as np

from cupyops.core.activations import IDENTITY
from cupyops.cpu.convolution.correlation import transposed
from cupyops.cpu.convolution.finishing import finish_rows
from cupyops.cpu.runtime.matmul import matmul

cimport cython
from cython.parallel cimport prange
from numpy cimport PyArray_SIZE, import_array, ndarray

from cupyops.cpu.convolution.dimensions cimport (
    Axis,
    Dimensions,
    in_source,
    read_dimensions,
    taps_inside,
)
from cupyops.cpu.runtime.boundary cimport data, is_double
from cupyops.cpu.runtime.counting cimport take_digit, volume
from cupyops.cpu.runtime.team cimport team_for
from cupyops.cpu.simd.loops cimport Index, Span, real

import_array()

cdef enum:
    MOST_PHASES = 64
    MOST_WASTE = 4  # multiply-adds of a correlation for each useful one
    MOST_SPREAD = 8  # taps that span an axis's phases, for each one in use
    CHUNK = 1 << 19  # elements of the windows that are held at once


def suits(forward):
    """Say whether the transpose of this correlation is better scattered."""
    phases = math.prod([axis.stride for axis in forward.axes])
    waste = math.prod([axis.size / (axis.outputs * axis.stride) for axis in forward.axes])
    if phases > MOST_PHASES or waste > MOST_WASTE:
        return True
    pairs = zip(transposed(forward).axes, forward.axes)
    return any([back.taps > MOST_SPREAD * axis.taps for back, axis in pairs])


@cython.final
cdef class Plan:
    """The transpose of one forward correlation."""

    cdef readonly object layouts, form
    cdef Dimensions dims

    def __init__(self, forward):
        self.dims = read_dimensions(forward, None)
        self.layouts, self.form = forward.layouts, ("matrices", forward.groups)

    def pack(self, w):
        """Give each group's weights as a matrix, with a row for each filter."""
        return w.reshape(self.dims.groups, self.dims.filters, -1)

    def run(self, gy, packed, bias, residual, activation, ndarray gx):
        """Write the transpose into `gx`."""
        gx.fill(0)
        groups, filters = self.dims.groups, self.dims.filters
        by_output = np.moveaxis(gy.reshape(len(gy), groups, filters, -1), (1, 2), (0, 3))
        by_output = by_output.reshape(groups, -1, filters)
        cdef Index first, chunk = max(CHUNK // (packed.size // filters), 1)
        cdef ndarray windows
        for first in range(0, by_output.shape[1], chunk):
            terms = by_output[:, first : first + chunk]
            windows = np.empty(terms.shape[:2] + packed.shape[2:], terms.dtype)
            matmul(terms, packed, None, windows)
            if is_double(gx):
                _add_windows(&self.dims, windows, first, <double*>data(gx))
            else:
                _add_windows(&self.dims, windows, first, <float*>data(gx))
        if bias is not None:
            with np.errstate(all="ignore"):
                gx.reshape(len(gx), len(bias), -1)[...] += bias[:, None]
        if residual is not None or activation != IDENTITY:
            finish_rows(None, residual, activation, gx.reshape(-1, volume(self.dims.size)))


cdef void _add_windows(Dimensions* dims, ndarray windows, Index first, real* gx) except *:
    """Add (groups, outputs, channels * taps) windows, whose outputs count from `first`."""
    cdef real* values = <real*>data(windows)
    cdef Index plane, i, start, channels = dims.channels, outputs = windows.shape[1]
    cdef int threads = team_for(PyArray_SIZE(windows), windows).threads
    for plane in prange(dims.groups * channels, nogil=True, num_threads=threads):
        for i in range(outputs):
            start = (plane // channels * outputs + i) * channels + plane % channels
            _add_window(dims, values + start * dims.kernel_size, first + i, plane, gx)


cdef void _add_window(
    Dimensions* dims, real* window, Index output, Index channel, real* gx
) noexcept nogil:
    cdef Axis* axes = dims.axes
    cdef Span taps[3]
    cdef Index origin[3]
    cdef Index i, at, z, y, x, row, tap
    for i in range(2, -1, -1):
        at = take_digit(&output, axes[i].outputs)
        taps[i], origin[i] = taps_inside(axes + i, at), at * axes[i].stride + axes[i].shift
    gx += in_source(dims, output, channel)
    for z in range(taps[0].start, taps[0].start + taps[0].count):
        for y in range(taps[1].start, taps[1].start + taps[1].count):
            row = (origin[0] + z * axes[0].dilation) * axes[1].size + origin[1]
            row = (row + y * axes[1].dilation) * axes[2].size + origin[2]
            tap = (z * axes[1].taps + y) * axes[2].taps
            for x in range(taps[2].start, taps[2].start + taps[2].count):
                gx[row + x * axes[2].dilation] += window[tap + x]
