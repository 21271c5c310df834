# The largest magnitude of each input pixel over the channels, by which the outputs are judged.

from cython.parallel cimport prange

from cupyops.cpu.convolution.dimensions cimport Dimensions, in_source
from cupyops.cpu.convolution.loops cimport ConvolutionLoops
from cupyops.cpu.runtime.counting cimport ceil_div, round_up, take_block, volume
from cupyops.cpu.runtime.team cimport Team
from cupyops.cpu.simd.loops cimport Index, Span, real


cdef enum:
    PIXEL_BLOCK = 1024  # in a task
    WIDEST_VECTOR = 16  # the survey writes whole vectors


cdef inline real* survey_pixels(
    const ConvolutionLoops[real]* simd, Dimensions* dims, const real* x, Team team
) except NULL:
    """Give each pixel's largest magnitude, in one plane for each image and group."""
    cdef Index planes = dims.batch * dims.groups
    cdef real* magnitudes = <real*>team.shared(planes * survey_pitch(dims))
    cdef Index task, tasks = planes * ceil_div(volume(dims.size), PIXEL_BLOCK)
    for task in prange(tasks, nogil=True, num_threads=team.threads):
        _survey_block(simd, dims, x, magnitudes, task)
    return magnitudes


cdef inline Index survey_pitch(Dimensions* dims) noexcept nogil:
    return round_up(volume(dims.size), WIDEST_VECTOR)


cdef inline void _survey_block(
    const ConvolutionLoops[real]* simd, Dimensions* dims, const real* x, real* magnitudes,
    Index task,
) noexcept nogil:
    cdef Span pixels = take_block(&task, PIXEL_BLOCK, volume(dims.size))
    x += in_source(dims, task // dims.groups, task % dims.groups * dims.channels)
    x += pixels.start * dims.source.pixel
    magnitudes += task * survey_pitch(dims) + pixels.start
    if dims.source.pixel == 1:
        simd.largest_magnitudes(dims.channels, pixels.count, x, dims.source.channel, magnitudes)
    else:
        simd.largest_in_rows(pixels.count, dims.channels, x, dims.source.pixel, magnitudes)
