"""The two plans for channels-last arrays: one for any groups, and one for narrow ones."""

from cupyops.cpu.convolution.indirect import sizes

cimport cython
from libcpp.vector cimport vector
from numpy cimport PyArray_SIZE, import_array, ndarray

from cupyops.cpu.convolution.dimensions cimport Dimensions, read_dimensions, work_of
from cupyops.cpu.convolution.images cimport Target, target_of
from cupyops.cpu.convolution.indirect cimport narrow, panels, sliding
from cupyops.cpu.convolution.indirect.windows cimport (
    PhaseTaps,
    Tables,
    Tap,
    all_outputs,
    read_taps,
    tables_for,
)
from cupyops.cpu.convolution.loops cimport doubles, floats, panel_width
from cupyops.cpu.convolution.packing cimport aligned_empty
from cupyops.cpu.runtime.boundary cimport data, is_double
from cupyops.cpu.runtime.counting cimport ceil_div
from cupyops.cpu.runtime.partials cimport add_up, chunk_count, partials_for
from cupyops.cpu.runtime.team cimport Scratch, Team, team_for
from cupyops.cpu.simd.loops cimport Index

import_array()


cdef class _Plan:
    cdef readonly object layouts, form
    cdef Dimensions dims
    cdef vector[PhaseTaps] phases
    cdef vector[Tap] taps
    cdef Index most_taps

    def __init__(self, correlation):
        self.dims, self.most_taps = read_dimensions(correlation, None), correlation.most_taps
        self.layouts = correlation.layouts
        read_taps(sizes.phase_taps(correlation), &self.phases, &self.taps)

    cdef Tables tables(self, Index outputs, ndarray x, Team team) except *:
        return tables_for(&self.dims, self.taps.data(), self.most_taps, outputs, data(x), team)


@cython.final
cdef class PanelPlan(_Plan):
    """Vectors lie across the filters of one group."""

    cdef Index lanes, outputs, channels
    cdef bint packs_ahead, fetches
    cdef object summed

    def __init__(self, correlation, Index lanes, bint kept=False):
        super().__init__(correlation)
        self.lanes, self.summed = lanes, sizes.for_panel_sums(correlation, panel_width(lanes))
        self.outputs, self.channels, _, _ = sizes.for_panels(correlation)
        # Weights that are read just once are best packed in cache, a panel at a time.
        self.packs_ahead = kept or correlation.phases > 1 or correlation.outputs > self.outputs
        self.fetches = self.packs_ahead and (kept or correlation.weights > sizes.CACHED_WEIGHTS)
        self.form = ("blocks", self.channels, *correlation.filter_form)

    def pack(self, ndarray w):
        """Give the weights in panels, or as they are if `run` is to pack each panel itself."""
        if not self.packs_ahead:
            return w
        cdef ndarray packed = aligned_empty(panels.packed_size(&self.dims, self.lanes), w)
        cdef int threads = team_for(PyArray_SIZE(w), w).threads
        if is_double(w):
            panels.pack_panels(doubles, &self.dims, self.channels, <double*>data(w),
                               <double*>data(packed), threads)
        else:
            panels.pack_panels(floats, &self.dims, self.channels, <float*>data(w),
                               <float*>data(packed), threads)
        return packed

    def run(self, ndarray x, ndarray packed, ndarray bias, ndarray residual, activation, ndarray y):
        """Write this correlation's outputs into `y`."""
        cdef Dimensions* dims = &self.dims
        cdef Team team = team_for(work_of(dims) + PyArray_SIZE(packed), x)
        cdef Index panel = panel_width(self.lanes)
        cdef panels.Forward call
        call.tables = self.tables(self.outputs, x, team)
        call.phases, call.phase_count = self.phases.data(), self.phases.size()
        call.outputs, call.channels, call.fetches = self.outputs, self.channels, self.fetches
        call.pieces = team.pieces(ceil_div(all_outputs(dims), self.outputs),
                                  dims.groups * ceil_div(dims.filters, panel))
        call.w, call.target = data(packed), target_of(bias, residual, activation, y)
        call.panel.base = NULL
        if not self.packs_ahead:
            call.panel = team.scratch(self.channels * dims.kernel_size * panel)
        if is_double(x):
            panels.correlate(doubles, &call, team.threads)
        else:
            panels.correlate(floats, &call, team.threads)

    def weight_grad(self, ndarray x, ndarray gy, ndarray gw):
        """Write the gradient of the weights into `gw`."""
        cdef Dimensions* dims = &self.dims
        cdef Team team = team_for(work_of(dims), x)
        cdef panels.WeightGrad call
        call.outputs, call.channels, call.filters, call.groups = self.summed
        call.tables, call.phase = self.tables(call.outputs, x, team), self.phases.data()
        call.chunks = chunk_count(ceil_div(all_outputs(dims), call.outputs),
                                  panels.weight_owners(dims, &call), PyArray_SIZE(gw),
                                  PyArray_SIZE(x) + PyArray_SIZE(gy))
        cdef ndarray partials = partials_for(call.chunks, gw)
        call.gy, call.partials = data(gy), data(partials)
        call.panel = team.lanes(call.outputs * panel_width(self.lanes), dims.filters % self.lanes)
        call.sums = team.scratch(call.groups * call.channels * dims.kernel_size * call.filters)
        if is_double(x):
            panels.sum_weights(doubles, &call, team.threads)
        else:
            panels.sum_weights(floats, &call, team.threads)
        add_up(partials, gw)


@cython.final
cdef class NarrowPlan(_Plan):
    """Vectors lie across the groups, which have as many filters as channels: a power of two."""

    cdef Index outputs, summed_outputs
    cdef bint slides

    def __init__(self, correlation):
        super().__init__(correlation)
        self.outputs = sizes.narrow_outputs(correlation, for_weight_grad=False)
        self.summed_outputs = sizes.narrow_outputs(correlation, for_weight_grad=True)
        self.slides = sizes.can_slide(correlation)
        self.form = ("rows", *correlation.filter_form)

    def pack(self, ndarray w):
        """Give a row of all the channels for each tap, and each diagonal of a group."""
        cdef ndarray packed = aligned_empty(self.packed_size(), w)
        if is_double(w):
            narrow.pack_rows(doubles, &self.dims, <double*>data(w), <double*>data(packed))
        else:
            narrow.pack_rows(floats, &self.dims, <float*>data(w), <float*>data(packed))
        return packed

    def run(self, ndarray x, ndarray packed, ndarray bias, ndarray residual, activation, ndarray y):
        """Write this correlation's outputs into `y`."""
        cdef Team team = team_for(4 * work_of(&self.dims), x)
        cdef Target target = target_of(bias, residual, activation, y)
        if self.slides:
            return self.slide(x, packed, target, team)
        cdef narrow.Narrow call = self.call(self.outputs, x, team)
        if is_double(x):
            narrow.correlate(doubles, &call, <double*>data(packed), &target, team.threads)
        else:
            narrow.correlate(floats, &call, <float*>data(packed), &target, team.threads)

    def weight_grad(self, ndarray x, ndarray gy, ndarray gw):
        """Write the gradient of the weights into `gw`."""
        cdef Team team = team_for(4 * work_of(&self.dims), x)
        cdef narrow.Narrow call = self.call(self.summed_outputs, x, team)
        cdef Index chunks = chunk_count(ceil_div(all_outputs(&self.dims), call.outputs), 1,
                                        PyArray_SIZE(gw), PyArray_SIZE(x) + PyArray_SIZE(gy))
        cdef ndarray partials = partials_for(chunks, gw)
        cdef Scratch sums = team.scratch(self.packed_size())
        if is_double(x):
            narrow.sum_weights(doubles, &call, <double*>data(gy), sums, chunks,
                               <double*>data(partials), team.threads)
        else:
            narrow.sum_weights(floats, &call, <float*>data(gy), sums, chunks,
                               <float*>data(partials), team.threads)
        add_up(partials, gw)

    cdef slide(self, ndarray x, ndarray packed, Target target, Team team):
        cdef Index rows = self.taps.size() // self.dims.axes[2].taps
        cdef sliding.Sliding call = sliding.Sliding(&self.dims, self.taps.data(), rows, data(x),
                                                    data(packed), target)
        if is_double(x):
            sliding.correlate(doubles, &call, team)
        else:
            sliding.correlate(floats, &call, team)

    cdef Index packed_size(self) noexcept:
        return self.dims.kernel_size * self.dims.channels * narrow.row_pitch(&self.dims)

    cdef narrow.Narrow call(self, Index outputs, ndarray x, Team team) except *:
        return narrow.Narrow(self.tables(outputs, x, team), self.phases.data(), self.phases.size(),
                             outputs)
