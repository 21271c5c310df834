# Moving pixels between a thread's buffers and arrays of either layout, and finishing the results.

from numpy cimport ndarray

from cupyops.cpu.convolution.dimensions cimport Dimensions, in_source, in_target
from cupyops.cpu.convolution.loops cimport IDENTITY, ConvolutionLoops, Epilogue
from cupyops.cpu.runtime.boundary cimport advanced, data
from cupyops.cpu.runtime.channels_last cimport Region, clear, load_pixels, pixels_in, store_pixels
from cupyops.cpu.runtime.counting cimport steps_inside, volume
from cupyops.cpu.simd.activations cimport Activation
from cupyops.cpu.simd.loops cimport Index, Span, real


cdef struct Target:
    # y = activation(sums + bias + residual). The residual lies as y does.
    const void* bias
    const void* residual
    Activation activation
    void* y


cdef inline Target target_of(ndarray bias, ndarray residual, activation, ndarray y) except *:
    return Target(data(bias), data(residual), Activation(activation[0], activation[1]), data(y))


cdef inline bint has_more_than_bias(Target* target) noexcept nogil:
    return target.residual != NULL or target.activation.kind != IDENTITY


cdef inline void epilogue_at(
    Target* target, Index filter, Index result, Epilogue[real]* epilogue
) noexcept nogil:
    """The epilogue of results that start at this place in y, and whose lanes are filters."""
    epilogue.bias = advanced(<real*>target.bias, filter)
    epilogue.residual = advanced(<real*>target.residual, result)
    epilogue.activation = target.activation


cdef inline void without_addends(Activation activation, Epilogue[real]* epilogue) noexcept nogil:
    epilogue.bias = NULL
    epilogue.residual = NULL
    epilogue.activation = activation


cdef inline void load_inputs(
    const ConvolutionLoops[real]* simd, Dimensions* dims, const real* x, Index image, Span planes,
    Region region, real* pixels, Index width,
) noexcept nogil:
    """As `load_pixels`, from an input of either layout."""
    _load(simd, x + in_source(dims, image, planes.start), dims.size, dims.source.pixel,
          planes.count, region, pixels, width)


cdef inline void load_outputs(
    const ConvolutionLoops[real]* simd, Dimensions* dims, const real* y, Index image, Span planes,
    Region region, real* pixels, Index width,
) noexcept nogil:
    _load(simd, y + in_target(dims, image, planes.start), dims.target_size, dims.target.pixel,
          planes.count, region, pixels, width)


cdef inline void _load(
    const ConvolutionLoops[real]* simd, const real* image, const Index* size, Index pixel_pitch,
    Index channels, Region region, real* pixels, Index width,
) noexcept nogil:
    if pixel_pitch == 1:
        load_pixels(simd, image, size, channels, region, pixels, width)
        return
    cdef Span slices = steps_inside(region.z.start, 1, region.z.count, size[0])
    cdef Span rows = steps_inside(region.y.start, 1, region.y.count, size[1])
    cdef Span columns = steps_inside(region.x.start, 1, region.x.count, size[2])
    cdef Index z, y, source, target, written = 0
    for z in range(slices.start, slices.start + slices.count if columns.count else 0):
        for y in range(rows.start, rows.start + rows.count):
            source = ((region.z.start + z) * size[1] + region.y.start + y) * size[2]
            source += region.x.start + columns.start
            target = (z * region.y.count + y) * region.x.count + columns.start
            clear(pixels + written * width, (target - written) * width)
            simd.interleave(columns.count, channels, 1, image + source * pixel_pitch, pixel_pitch,
                            0, pixels + target * width, width)
            written = target + columns.count
    clear(pixels + written * width, (pixels_in(region) - written) * width)


cdef inline void store_outputs(
    const ConvolutionLoops[real]* simd, Dimensions* dims, const real* pixels, Index width,
    Index image, Span planes, Region region, Target* target,
) noexcept nogil:
    """As `store_pixels`, into a result of either layout, with the residual and the activation.

    With no `pixels`, a channels-last result has them already.
    """
    cdef const Index* size = dims.target_size
    cdef Index z, y, at, first = in_target(dims, image, planes.start)
    if dims.target.pixel == 1:
        store_pixels(simd, pixels, width, planes.count, region, <real*>target.y + first, size)
        finish_planes(simd, dims, image, planes, region, target)
        return
    cdef Region inside = _within(region, size)
    cdef Epilogue[real] last
    cdef const real* row
    for z in range(inside.z.count):
        for y in range(inside.y.count):
            at = ((region.z.start + z) * size[1] + region.y.start + y) * size[2] + region.x.start
            at = first + at * dims.target.pixel
            epilogue_at(target, 0, at, &last)
            last.bias = NULL
            row = <real*>target.y + at
            if pixels:
                row = pixels + (z * region.y.count + y) * region.x.count * width
            simd.finish(inside.x.count, planes.count, row, width if pixels else dims.target.pixel,
                        last, <real*>target.y + at, dims.target.pixel)


cdef inline void finish_planes(
    const ConvolutionLoops[real]* simd, Dimensions* dims, Index image, Span planes, Region region,
    Target* target,
) noexcept nogil:
    """Apply the residual and the activation to C-ordered results that were just stored."""
    if not has_more_than_bias(target):
        return
    cdef const Index* size = dims.target_size
    cdef Index z, y, at
    cdef Epilogue[real] last
    region = _within(region, size)
    if region.x.count == size[2]:
        region.x.count, region.y.count = region.x.count * region.y.count, 1
        if region.x.count == size[1] * size[2]:
            region.x.count, region.z.count = region.x.count * region.z.count, 1
    for z in range(region.z.start, region.z.start + region.z.count):
        for y in range(region.y.start, region.y.start + region.y.count):
            at = in_target(dims, image, planes.start) + (z * size[1] + y) * size[2] + region.x.start
            epilogue_at(target, 0, at, &last)
            last.bias = NULL
            simd.finish(planes.count, region.x.count, <real*>target.y + at, volume(size), last,
                        <real*>target.y + at, volume(size))


cdef inline void scatter_results(
    const ConvolutionLoops[real]* simd, Target* target, real* sums, Index filters, Index pitch,
    Index filter_pitch, const Index* places, Index count,
) noexcept nogil:
    """Finish sums[m][j], which have their bias, and store it at places[j] + m * filter_pitch."""
    cdef Index m, j
    cdef Epilogue[real] last
    without_addends(target.activation, &last)
    for m in range(filters if target.residual else 0):
        for j in range(count):
            sums[m * pitch + j] += (<const real*>target.residual)[places[j] + m * filter_pitch]
    if last.activation.kind != IDENTITY:
        simd.finish(filters, count, sums, pitch, last, sums, pitch)
    for m in range(filters):
        for j in range(count):
            (<real*>target.y)[places[j] + m * filter_pitch] = sums[m * pitch + j]


cdef inline Region _within(Region region, const Index* size) noexcept nogil:
    region.z.count = min(region.z.count, size[0] - region.z.start)
    region.y.count = min(region.y.count, size[1] - region.y.start)
    region.x.count = min(region.x.count, size[2] - region.x.start)
    return region
