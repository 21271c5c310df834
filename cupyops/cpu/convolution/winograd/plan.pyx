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
from cupyops.cpu.convolution.images cimport target_of
from cupyops.cpu.convolution.loops cimport ConvolutionLoops, doubles, floats
from cupyops.cpu.convolution.packing cimport aligned_zeros
from cupyops.cpu.convolution.winograd.blocking cimport Blocking, blocking_of, list_steps
from cupyops.cpu.convolution.winograd.filters cimport (
    PANELS,
    PLAIN,
    TRANSFORMED,
    Filters,
    Form,
    block_count,
    block_size,
    pack_filters,
)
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
    """The filters' limits, their plain weights and their `Form`.

    If no input is within the limits, `filters` are the fallback's instead.
    """

    cdef Limits limits
    cdef ndarray weights
    cdef object filters


@cython.final
cdef class Plan:
    """The blocks of one correlation, and the exact plan that serves it if the filters are unfit."""

    cdef readonly object layouts, form
    cdef Dimensions dims
    cdef TapOrder taps
    cdef Index tiles_y, tiles_x
    cdef Blocking blocking
    cdef Form filter_form
    cdef vector[Step] steps
    cdef object fallback

    def __init__(self, correlation, Index lanes, fallback, bint kept=False):
        self.dims, self.fallback = read_dimensions(correlation, None), fallback
        z, y, x = [axis.phases[0].weights for axis in correlation.axes]
        self.taps = TapOrder(z.start + y.start + x.start, z.step, x.step)
        self.tiles_y = ceil_div(self.dims.axes[1].outputs, 4)
        self.tiles_x = ceil_div(self.dims.axes[2].outputs, 4)
        self.blocking = blocking_of(&self.dims, self.tiles_y * self.tiles_x, lanes,
                                    costs.WINOGRAD_BLOCKS)
        list_steps(&self.blocking, &self.steps)
        transforms = costs.transforms_ahead(correlation, kept)
        self.filter_form = TRANSFORMED if transforms else PANELS if kept else PLAIN
        self.layouts = correlation.layouts
        self.form = ("winograd", self.filter_form, z, *correlation.filter_form, fallback.form)

    def pack(self, ndarray w):
        """Find the filters' limits, and give them their form."""
        cdef Team team = team_for(PyArray_SIZE(w), w)
        cdef Packed packed = Packed.__new__(Packed)
        if is_double(w):
            _pack(doubles, self, w, packed, team)
        else:
            _pack(floats, self, w, packed, team)
        return packed

    def run(
        self, ndarray x, Packed packed not None, ndarray bias, ndarray residual, activation,
        ndarray y,
    ):
        """Write this correlation's outputs into `y`, and give the share of tiles that fell back."""
        if not packed.limits.spread:
            self.fallback.run(x, packed.filters, bias, residual, activation, y)
            return 1.0
        cdef Operands operands = Operands(&self.dims, self.taps, self.tiles_y, self.tiles_x,
                                          data(x), data(packed.weights),
                                          target_of(bias, residual, activation, y))
        cdef Filters filters = self.filters(self.filter_form, packed.filters)
        cdef Team team = team_for(PyArray_SIZE(y) * self.dims.channels / 4.0, x)
        if is_double(x):
            return _correlate(doubles, self, &operands, &filters, packed.limits, team)
        return _correlate(floats, self, &operands, &filters, packed.limits, team)

    cdef Filters filters(self, Form form, ndarray values) noexcept:
        return Filters(&self.dims, &self.blocking, self.taps, form, data(values))


cdef void _pack(
    const ConvolutionLoops[real]* simd, Plan plan, ndarray w, Packed packed, Team team
) except *:
    packed.limits = limits_of(simd, &plan.dims, <real*>data(w), team)
    packed.weights = packed.filters = w
    cdef Filters plain = plan.filters(PLAIN, w)
    cdef Form form = plan.filter_form
    if not packed.limits.spread:
        packed.filters = plan.fallback.pack(w)
    elif form != PLAIN:
        packed.filters = aligned_zeros(block_count(&plain) * block_size(plain.size, form), w)
        pack_filters(simd, &plain, form, <real*>data(packed.filters), team)


cdef double _correlate(
    const ConvolutionLoops[real]* simd, Plan plan, Operands* operands, Filters* filters,
    Limits limits, Team team,
) except -1:
    cdef real* magnitudes = survey_pixels(simd, operands.dims, <real*>operands.x, team)
    multiply_tiles(simd, operands, filters, plan.steps.data(), team)
    cdef Index tiles = all_tiles(operands)
    cdef Marks* marks = <Marks*>team.shared(ceil_div(tiles * sizeof(Marks), sizeof(real)))
    cdef Index unfit = judge_outputs(simd, operands, limits, magnitudes, marks, team)
    if unfit:
        recompute_marked(simd, operands, marks, team)
    return <double>unfit / tiles
