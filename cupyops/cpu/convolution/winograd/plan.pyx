"""Winograd's method, held to the accuracy of each output's own window.

The transforms mix a tile's 6x6 pixels, so an output's rounding error follows the largest of them,
even if its own 3x3 window is all zeros. So `pack` finds the limits within which the filters are
safe. `run` surveys the input, multiplies, judges each output by those limits, and recomputes the
unfit ones directly.
"""

from cupyops.cpu.convolution import costs

cimport cython
from libcpp.vector cimport vector
from numpy cimport PyArray_SIZE, import_array, ndarray

from cupyops.cpu.convolution.dimensions cimport Dimensions, read_dimensions
from cupyops.cpu.convolution.loops cimport ConvolutionLoops, doubles, floats
from cupyops.cpu.convolution.winograd.blocking cimport Blocking, blocking_of, list_steps
from cupyops.cpu.convolution.winograd.judging cimport judge_outputs
from cupyops.cpu.convolution.winograd.limits cimport Limits, limits_of
from cupyops.cpu.convolution.winograd.multiplying cimport multiply_tiles
from cupyops.cpu.convolution.winograd.operands cimport Marks, Operands, TapOrder, all_tiles
from cupyops.cpu.convolution.winograd.recomputing cimport recompute_marked
from cupyops.cpu.convolution.winograd.survey cimport survey_pixels
from cupyops.cpu.runtime.boundary cimport data, is_double
from cupyops.cpu.runtime.counting cimport ceil_div
from cupyops.cpu.runtime.team cimport Team, team_for
from cupyops.cpu.simd.loops cimport Index, Step, real

import_array()


def allows(correlation):
    """Say whether the windows are dense and 3x3 in each slice."""
    z, y, x = correlation.axes
    if correlation.phases > 1 or correlation.kernel_size != 9 * z.taps:
        return False
    return all([(axis.taps, axis.stride, axis.dilation) == (3, 1, 1) for axis in (y, x)])


@cython.final
cdef class Packed:
    """The filters' limits, with the plain weights, or the fallback's if no input is within them.

    Transformed filters are four times as large, so each task makes its own, in cache.
    """

    cdef Limits limits
    cdef object weights


@cython.final
cdef class Plan:
    """The blocks of one correlation, and the exact plan that serves it if the filters are unfit."""

    cdef Dimensions dims
    cdef TapOrder taps
    cdef Index tiles_y, tiles_x
    cdef Blocking blocking
    cdef vector[Step] steps
    cdef object fallback

    def __init__(self, correlation, Index lanes, fallback):
        self.dims, self.fallback = read_dimensions(correlation, None), fallback
        z, y, x = [axis.phases[0].weights for axis in correlation.axes]
        self.taps = TapOrder(z.start + y.start + x.start, z.step, x.step)
        self.tiles_y = ceil_div(self.dims.axes[1].outputs, 4)
        self.tiles_x = ceil_div(self.dims.axes[2].outputs, 4)
        self.blocking = blocking_of(&self.dims, self.tiles_y * self.tiles_x, lanes,
                                    costs.WINOGRAD_BLOCKS)
        list_steps(&self.blocking, &self.steps)

    def pack(self, ndarray w):
        """Find the filters' limits."""
        cdef Team team = team_for(PyArray_SIZE(w), w)
        cdef Packed packed = Packed.__new__(Packed)
        if is_double(w):
            packed.limits = limits_of(doubles, &self.dims, <double*>data(w), team)
        else:
            packed.limits = limits_of(floats, &self.dims, <float*>data(w), team)
        packed.weights = w if packed.limits.spread else self.fallback.pack(w)
        return packed

    def run(self, ndarray x, Packed packed not None, ndarray bias, ndarray y):
        """Write this correlation's outputs into `y`, and give the share of tiles that fell back."""
        if not packed.limits.spread:
            self.fallback.run(x, packed.weights, bias, y)
            return 1.0
        cdef Operands operands = Operands(&self.dims, self.taps, self.tiles_y, self.tiles_x,
                                          data(x), data(packed.weights), data(bias), data(y))
        cdef Team team = team_for(PyArray_SIZE(y) * self.dims.channels / 4.0, x)
        if is_double(x):
            return _correlate(doubles, self, &operands, packed.limits, team)
        return _correlate(floats, self, &operands, packed.limits, team)


cdef double _correlate(
    const ConvolutionLoops[real]* simd, Plan plan, Operands* operands, Limits limits, Team team
) except -1:
    cdef real* magnitudes = survey_pixels(simd, operands.dims, <real*>operands.x, team)
    multiply_tiles(simd, operands, &plan.blocking, plan.steps.data(), team)
    cdef Index tiles = all_tiles(operands)
    cdef Marks* marks = <Marks*>team.shared(ceil_div(tiles * sizeof(Marks), sizeof(real)))
    cdef Index unfit = judge_outputs(operands, limits, magnitudes, marks, team)
    if unfit:
        recompute_marked(simd, operands, marks, team)
    return <double>unfit / tiles
