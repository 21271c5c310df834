"""Deformable convolution's forward pass."""

from cython.parallel cimport prange
from numpy cimport NPY_DOUBLE, NPY_FLOAT, PyArray_SIZE, import_array, ndarray

from cupyops.cpu.deformable.sampler cimport (
    WIDEST_BLOCK,
    Block,
    Layer,
    Tile,
    copy_images,
    sample_tile,
    weight_rows,
)
from cupyops.cpu.runtime.channels_last cimport clear
from cupyops.cpu.runtime.team cimport data, dense, doubles, empty, finished, floats, is_double, mine
from cupyops.cpu.simd.loops cimport Ahead, Index, Loops, Steps, real

import_array()


def convolve(x, offset, mask, w, bias, window, axes):
    cdef tuple shape = (len(x), len(w)) + window.output[-window.rank :]
    cdef ndarray y = empty(shape, NPY_DOUBLE if is_double(x) else NPY_FLOAT)
    if PyArray_SIZE(y):
        layer = Layer(x, offset, mask, w, window, axes, WIDEST_BLOCK)
        if is_double(y):
            _convolve(doubles, layer, dense(bias), y)
        else:
            _convolve(floats, layer, dense(bias), y)
    return finished(y, x)


cdef void _convolve(const Loops[real]* simd, Layer layer, ndarray bias, ndarray y) except *:
    copy_images(simd, layer)
    cdef real* weights = _weight_columns(simd, layer)
    cdef Steps steps = layer.team.steps(layer.sample_pitch, 1, layer.filter_pitch)
    cdef real* shifts = <real*>data(bias)
    cdef real* out = <real*>data(y)
    cdef Index i, tiles = layer.batch * layer.tiles_per_image()
    for i in prange(tiles, nogil=True, num_threads=layer.team.threads, schedule="guided"):
        _convolve_tile(simd, layer, steps, weights, shifts, out, i)


cdef real* _weight_columns(const Loops[real]* simd, Layer layer) except NULL:
    cdef real* rows = weight_rows(simd, layer)
    cdef real* columns = <real*>layer.team.shared(layer.channels * layer.taps * layer.filter_pitch)
    cdef Index i, first, terms, count = layer.blocks.size()
    for i in prange(count, nogil=True, num_threads=layer.team.threads):
        first, terms = layer.blocks[i].channel * layer.taps, layer.blocks[i].width * layer.taps
        if layer.filters % simd.lanes:  # the idle lanes are multiplied too
            clear(columns + first * layer.filter_pitch, terms * layer.filter_pitch)
        simd.transpose(layer.filters, terms, rows + first, layer.weight_pitch,
                       columns + first * layer.filter_pitch, layer.filter_pitch)
    return columns


cdef void _convolve_tile(
    const Loops[real]* simd, Layer layer, Steps steps, real* weights, real* bias, real* y,
    Index number,
) noexcept nogil:
    cdef Tile tile
    layer.find_tile(number, &tile)
    cdef real* outputs = <real*>mine(layer.tile_outputs)
    cdef Index i, j, m, pitch = layer.filter_pitch
    cdef Block block
    cdef Ahead ahead
    cdef bint last
    for i in range(<Index>layer.blocks.size()):
        block = layer.blocks[i]
        last = (block.channel + block.width) % layer.group_channels == 0
        if last:
            ahead.restart(tile.pixels.count * layer.filters * layer.taps * block.width)
            ahead.add(y + layer.in_outputs(&tile, block), tile.pixels.count, layer.filters,
                      layer.pixels)
        simd.product(tile.pixels.count, layer.filters, Steps(steps.at, layer.taps * block.width),
                     sample_tile(simd, layer, &tile, block), layer.sample_pitch,
                     weights + block.channel * layer.taps * pitch, outputs, pitch, NULL,
                     block.channel % layer.group_channels > 0, &ahead if last else NULL)
        if not last:
            continue
        for j in range(tile.pixels.count if bias else 0):
            for m in range(layer.filters):
                outputs[j * pitch + m] += bias[block.group * layer.filters + m]
        simd.transpose(tile.pixels.count, layer.filters, outputs, pitch,
                       y + layer.in_outputs(&tile, block), layer.pixels)
