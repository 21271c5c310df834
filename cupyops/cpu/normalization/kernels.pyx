"""The kernels of normalisation. Each describes its operands as a `Job`, for the same passes."""

import numpy as np

from cupyops.core.normalization import arranged, fill_terms, merged_strides

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange
from numpy cimport PyArray_TYPE, ndarray

from cupyops.cpu.normalization.groups cimport COMBINATION, GRADIENTS, MOMENTS, VALUES, Goal
from cupyops.cpu.normalization.loops cimport OTHER, SECOND, SUMS, TERMS, doubles, floats
from cupyops.cpu.normalization.passes cimport (
    OUT, VIEWS, G, H, Job, X, count_bands, run_by_bands, run_by_passes,
)
from cupyops.cpu.normalization.tiles cimport (
    TRANSPOSED_CHANNELS, Tile, Tiling, View, choose_bands, choose_parts, column_stride, needs_copy,
    scratch_size, tile_at,
)
from cupyops.cpu.runtime.boundary cimport (
    data, empty, is_double, load, load_as, stage, stage_as, store,
)
from cupyops.cpu.runtime.counting cimport block_of, ceil_div, skewed
from cupyops.cpu.runtime.team cimport Team, team_for
from cupyops.cpu.simd.loops cimport Index, Span, real

cnp.import_array()

cdef enum:
    # The fewest rows whose gradients of per-pixel parameters are summed before they are stored.
    ROWS_PER_PARTIAL = 32
    COLUMNS_PER_TOTAL = 256


@cython.final
cdef class _Call:
    """A job, and the arrays that it points into."""

    cdef Job job
    cdef Team team
    cdef object how
    cdef list held
    cdef ndarray result, staged
    cdef int dtype
    cdef bint per_pixel

    def __cinit__(self, how, ndarray like, Goal goal):
        cdef Tiling* tiling = &self.job.tiling
        self.how, self.held, self.per_pixel = how, [], how.per_pixel
        self.dtype = cnp.NPY_DOUBLE if is_double(like) else cnp.NPY_FLOAT
        self.team = team_for(cnp.PyArray_SIZE(like), like)
        self.team.itemsize = sizeof(double) if is_double(like) else sizeof(float)
        tiling.images, tiling.channels, tiling.pixels = how.walked(how.sizes)
        tiling.pooled = how.pooled
        tiling.group = 1 if goal == MOMENTS else tiling.channels // <Index>how.groups
        self.job.groups.goal, self.job.groups.eps = goal, how.eps

    cdef void* plain(self, ndarray operand, int dtype) except? NULL:
        """Load a small operand."""
        operand = load_as(operand, dtype)
        self.held.append(operand)
        return data(operand)

    cdef bint try_view(self, Index index, ndarray array) except -1:
        cdef View* view = &self.job.views[index]
        cdef object described = array
        strides = merged_strides(self.how.sizes, described.shape, described.strides,
                                 cnp.PyArray_ITEMSIZE(array))
        if strides is None or not cnp.PyArray_ISBEHAVED_RO(array):
            return False
        view.image, view.channel, view.pixel = self.how.walked(strides)
        view.at, view.half = data(array), PyArray_TYPE(array) == cnp.NPY_FLOAT16
        self.held.append(array)
        return view.channel == 1 or view.pixel == 1 or view.channel == view.pixel == 0

    cdef read(self, Index index, ndarray operand):
        if operand is not None and not self.try_view(index, operand):
            self.try_view(index, load(operand))

    cdef write(self, ndarray result):
        if result is not None and not self.try_view(OUT, result):
            self.result, self.staged = result, stage(result)
            self.try_view(OUT, self.staged)

    cdef set_parameters(self, weight, bias, mean, variance):
        cdef Job* job = &self.job
        job.groups.frozen_mean = <double*>self.plain(mean, cnp.NPY_DOUBLE)
        job.groups.frozen_variance = <double*>self.plain(variance, cnp.NPY_DOUBLE)
        if self.per_pixel:
            job.weight, job.bias = self.plain(weight, self.dtype), self.plain(bias, self.dtype)
        else:
            job.groups.weight = self.plain(weight, self.dtype)
            job.groups.bias = self.plain(bias, self.dtype)

    cdef plan(self, bint sums, Index fewest_channels):
        """Choose the tiles, once the operands are known, and allocate what the passes need."""
        cdef Job* job = &self.job
        cdef Tiling* tiling = &job.tiling
        cdef Index index, lanes = doubles.lanes if self.dtype == cnp.NPY_DOUBLE else floats.lanes
        cdef bint copies = False
        tiling.interleaved = (not self.per_pixel and tiling.channels >= lanes
                              and (job.views[X].pixel != 1 or tiling.pixels < lanes))
        for index in range(VIEWS):
            if needs_copy(tiling, &job.views[index]):
                copies = True
                if column_stride(tiling, &job.views[index]) not in (0, 1):
                    fewest_channels = max(fewest_channels, TRANSPOSED_CHANNELS)
        choose_parts(tiling)
        choose_bands(tiling, fewest_channels, copies)
        if copies:
            job.scratch = self.team.scratch((VIEWS + 1) * scratch_size(tiling))
        job.groups.term_pitch = skewed(tiling.samples * tiling.channels)
        job.groups.terms = self.team.shared(TERMS * job.groups.term_pitch)
        if sums:
            self.plan_sums()

    cdef plan_sums(self):
        cdef Job* job = &self.job
        cdef Tiling* tiling = &job.tiling
        cdef double* counts = <double*>self.team.shared(2 * tiling.parts)
        cdef double cell_size = 0
        cdef Index part, kinds = OTHER if job.groups.goal == VALUES else SUMS
        cdef Tile tile
        for part in range(tiling.parts):
            tile = tile_at(tiling, 0, part, Span(0, 1))
            counts[part] = tile.images.count * tile.pixels.count
            cell_size += counts[part]
        job.groups.counts, job.groups.per_element = counts, 1 / (cell_size * tiling.group)
        job.groups.sum_pitch = skewed(tiling.samples * tiling.parts * tiling.channels)
        job.groups.sums = self.team.shared(kinds * job.groups.sum_pitch)

    cdef run(self):
        cdef const Job* job = &self.job
        cdef int threads = self.team.threads
        cdef bint by_bands = self.team.pieces(count_bands(&job.tiling), 2) == 1
        cdef bint wide = self.dtype == cnp.NPY_DOUBLE
        with nogil:
            if by_bands and wide:
                run_by_bands[double](doubles, job, threads)
            elif by_bands:
                run_by_bands[float](floats, job, threads)
            elif wide:
                run_by_passes[double](doubles, job, threads)
            else:
                run_by_passes[float](floats, job, threads)
        store(self.staged, self.result)


def normalize(ndarray x, weight, bias, mean, variance, how, y, reported):
    x, weight, bias, y = arranged(how, x, weight, bias, y)
    cdef _Call call = _Call(how, x, VALUES)
    cdef ndarray statistics = stage(reported)
    if call.per_pixel and (weight is None) != (bias is None):
        weight = np.ones(bias.shape, bias.dtype) if weight is None else weight
        bias = np.zeros(weight.shape, weight.dtype) if bias is None else bias
    call.read(X, x)
    call.write(y)
    call.set_parameters(weight, bias, mean, variance)
    if statistics is not None:
        call.job.groups.moments[0] = <double*>data(statistics)
        call.job.groups.moments[1] = <double*>data(statistics) + cnp.PyArray_SIZE(statistics) // 2
    call.plan(mean is None, 1)
    call.run()
    store(statistics, reported)


def normalize_grads(ndarray x, weight, gy, mean, variance, how, gx, gw, gb):
    if cnp.PyArray_SIZE(x) == 0:
        for total in (gw, gb):
            if total is not None:
                total[...] = 0
        return
    x, weight, gy, gx, gw, gb = arranged(how, x, weight, gy, gx, gw, gb)
    cdef _Call call = _Call(how, x, GRADIENTS)
    cdef Job* job = &call.job
    cdef bint of_parameters = gw is not None or gb is not None
    cdef ndarray of_weight = None, of_bias = None
    call.read(X, x)
    call.read(G, gy)
    call.write(gx)
    call.set_parameters(weight, None, mean, variance)
    job.scales_upstream = mean is not None
    call.plan(mean is None or of_parameters,
              ROWS_PER_PARTIAL if call.per_pixel and of_parameters else 1)
    if of_parameters and call.per_pixel:
        shape = count_bands(&job.tiling), job.tiling.pixels
        of_weight, of_bias = empty(shape, call.dtype), empty(shape, call.dtype)
        job.weight_grads, job.bias_grads = data(of_weight), data(of_bias)
    elif of_parameters:
        shape = job.tiling.samples, job.tiling.channels
        of_weight, of_bias = empty(shape, call.dtype), empty(shape, call.dtype)
        job.groups.weight_grads, job.groups.bias_grads = data(of_weight), data(of_bias)
    call.run()
    _store_totals(of_weight, gw)
    _store_totals(of_bias, gb)


def cell_moments(x, other, how, mean, variance, other_mean, covariance):
    x, other = arranged(how, x, other)
    cdef _Call call = _Call(how, x, MOMENTS)
    cdef Index k
    results = mean, variance, other_mean, covariance
    staged = [stage(result) for result in results]
    call.read(X, x)
    call.read(G, other)
    for k in range(4):
        call.job.groups.moments[k] = <double*>data(staged[k])
    if cnp.PyArray_SIZE(x) == 0:  # a pooled batch of no images
        staged = [0] * 4
    else:
        call.plan(True, 1)
        call.run()
    for values, result in zip(staged, results):
        result[...] = values


def combine_cells(x, slope, centre, offset, first, first_factor, second, second_factor, how, y):
    x, first, second, y = arranged(how, x, first, second, y)
    cdef _Call call = _Call(how, x, COMBINATION)
    call.read(X, x)
    call.read(G, first)
    call.read(H, second)
    call.write(y)
    call.plan(False, 1)
    cdef ndarray terms = empty((SECOND + 1, *how.cells), call.dtype)
    fill_terms(terms, centre, slope, offset, first_factor, second_factor)
    call.job.groups.terms = data(terms)
    call.job.groups.term_pitch = cnp.PyArray_SIZE(terms) // (SECOND + 1)
    call.run()


cdef _store_totals(ndarray partials, ndarray result):
    """Sum down the columns of `partials`, in float64."""
    if result is None:
        return
    cdef ndarray totals = stage_as(result, PyArray_TYPE(partials))
    cdef Index i, rows = partials.shape[0], columns = partials.shape[1]
    cdef int threads = team_for(rows * columns // 4, partials).threads
    cdef void* values = data(partials)
    cdef void* to = data(totals)
    cdef bint wide = is_double(partials)
    for i in prange(ceil_div(columns, COLUMNS_PER_TOTAL), nogil=True, num_threads=threads):
        if wide:
            _total(<double*>values, rows, columns, block_of(i, COLUMNS_PER_TOTAL, columns),
                   <double*>to)
        else:
            _total(<float*>values, rows, columns, block_of(i, COLUMNS_PER_TOTAL, columns),
                   <float*>to)
    store(totals, result)


cdef void _total(real* values, Index rows, Index pitch, Span columns, real* to) noexcept nogil:
    cdef double sums[COLUMNS_PER_TOTAL]
    cdef Index i, j
    for j in range(columns.count):
        sums[j] = 0
    for i in range(rows):
        for j in range(columns.count):
            sums[j] += values[i * pitch + columns.start + j]
    for j in range(columns.count):
        to[columns.start + j] = <real>sums[j]
