"""Deformable convolution's forward pass."""

from cupyops.cpu.deformable import columns

from cython.parallel cimport prange
from numpy cimport import_array, ndarray

from cupyops.cpu.deformable.loops cimport DeformableLoops, doubles, floats
from cupyops.cpu.deformable.sampler cimport (
    WIDEST_BLOCK,
    Block,
    Sampler,
    Tile,
    copy_images,
    sample_tile,
    weight_rows,
)
from cupyops.cpu.runtime.boundary cimport data, is_double, load, store
from cupyops.cpu.runtime.channels_last cimport clear
from cupyops.cpu.runtime.feature_maps cimport add_block, map_of, stage_map, write_block
from cupyops.cpu.runtime.team cimport mine
from cupyops.cpu.simd.loops cimport Ahead, Index, Steps, real

import_array()


def convolve(x, offset, mask, w, bias, deformation, y):
    cdef Sampler sampler = Sampler(x, offset, mask, w, deformation, WIDEST_BLOCK)
    if columns.pays(x, offset, w, deformation.window):
        columns.convolve(sampler, bias, y)
        return
    cdef ndarray values = stage_map(y)
    sampler.output = map_of(values)
    if is_double(values):
        _convolve(doubles, sampler, load(bias))
    else:
        _convolve(floats, sampler, load(bias))
    store(values, y)


cdef void _convolve(const DeformableLoops[real]* simd, Sampler sampler, ndarray bias) except *:
    copy_images(simd, sampler)
    cdef real* weights = _weight_columns(simd, sampler)
    cdef Steps steps = sampler.team.steps(sampler.sample_pitch, 1, sampler.filter_pitch)
    cdef real* shifts = <real*>data(bias)
    cdef Index i, tiles = sampler.batch * sampler.tiles_per_image()
    for i in prange(tiles, nogil=True, num_threads=sampler.team.threads, schedule="guided"):
        _convolve_tile(simd, sampler, steps, weights, shifts, i)


cdef real* _weight_columns(const DeformableLoops[real]* simd, Sampler sampler) except NULL:
    cdef real* rows = weight_rows(simd, sampler)
    cdef Index i, first, terms, taps = sampler.taps, count = sampler.blocks.size()
    cdef real* packed = <real*>sampler.team.shared(sampler.channels * taps * sampler.filter_pitch)
    for i in prange(count, nogil=True, num_threads=sampler.team.threads):
        first, terms = sampler.blocks[i].channel * taps, sampler.blocks[i].width * taps
        if sampler.filters % simd.lanes:  # the idle lanes are multiplied too
            clear(packed + first * sampler.filter_pitch, terms * sampler.filter_pitch)
        simd.transpose(sampler.filters, terms, rows + first, sampler.weight_pitch,
                       packed + first * sampler.filter_pitch, sampler.filter_pitch)
    return packed


cdef void _convolve_tile(
    const DeformableLoops[real]* simd, Sampler sampler, Steps steps, real* weights, real* bias,
    Index number,
) noexcept nogil:
    cdef Tile tile
    sampler.find_tile(number, &tile)
    cdef real* outputs = <real*>mine(sampler.tile_outputs)
    cdef Index i, j, m, pitch = sampler.filter_pitch
    cdef Block block
    cdef Ahead ahead
    cdef bint last
    for i in range(<Index>sampler.blocks.size()):
        block = sampler.blocks[i]
        last = (block.channel + block.width) % sampler.group_channels == 0
        if last:
            ahead.restart(tile.pixels.count * sampler.filters * sampler.taps * block.width)
            add_block(&ahead, sampler.in_output(&tile, block), sampler.filters, tile.pixels.count)
        simd.product(tile.pixels.count, sampler.filters,
                     Steps(steps.at, sampler.taps * block.width),
                     sample_tile(simd, sampler, &tile, block), sampler.sample_pitch,
                     weights + block.channel * sampler.taps * pitch, outputs, pitch, NULL,
                     block.channel % sampler.group_channels > 0, &ahead if last else NULL)
        if not last:
            continue
        for j in range(tile.pixels.count if bias else 0):
            for m in range(sampler.filters):
                outputs[j * pitch + m] += bias[block.group * sampler.filters + m]
        write_block(simd, sampler.in_output(&tile, block), sampler.filters, tile.pixels.count,
                    outputs, pitch)
