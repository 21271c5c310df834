"""Deformable convolution's gradients, in two passes.

The weights' is a sum over pixels, cut into chunks. The input's is a scatter, which only a split by
channels keeps free of races; those of the offsets and the mask are found along the way.
"""

import numpy as np

from cython.parallel cimport prange
from libcpp.vector cimport vector
from numpy cimport PyArray_SIZE, PyArray_TYPE, import_array, ndarray

from cupyops.cpu.deformable.crowding cimport crowded_images
from cupyops.cpu.deformable.sampler cimport (
    TILE,
    WIDEST_BLOCK,
    Block,
    Layer,
    Tile,
    copy_images,
    move_weights,
    sample_tile,
    weight_rows,
)
from cupyops.cpu.runtime.channels_last cimport clear
from cupyops.cpu.runtime.counting cimport ceil_div, share_of, take_digit
from cupyops.cpu.runtime.partials cimport ENOUGH_TASKS, chunk_count, total
from cupyops.cpu.runtime.team cimport (
    Scratch,
    advanced,
    data,
    dense,
    doubles,
    empty,
    finished,
    floats,
    is_double,
    mine,
)
from cupyops.cpu.simd.loops cimport Ahead, Index, Loops, Span, Steps, real

import_array()


cdef struct Scatter:
    # Each offset group's blocks are dealt into shares, each with its own partial goffset and gmask.
    Index shares
    const Index* first_block  # of each offset group
    Steps steps
    void* weights
    void* gy
    void* gx
    void* goffset
    void* gmask
    Scratch pixels


def grads(gy, x, offset, mask, w, window, axes, wanted):
    if gy.size == 0:
        pairs = zip((x, offset, mask, w), wanted)
        return tuple([np.zeros(a.shape, x.dtype.type) if asked else None for a, asked in pairs])
    # The scatter's tasks are whole blocks, so a lone block is better as two.
    width = WIDEST_BLOCK if len(x) * x.shape[1] > WIDEST_BLOCK else WIDEST_BLOCK // 2
    cdef Layer layer = Layer(x, offset, mask, w, window, axes, width)
    if is_double(x):
        found = _all_grads(doubles, layer, dense(gy), wanted)
    else:
        found = _all_grads(floats, layer, dense(gy), wanted)
        for image in crowded_images(layer) if wanted[0] else ():
            wide = [a if a is None else a[image, None].astype(float) for a in (gy, x, offset, mask)]
            precise = grads(*wide, w.astype(float), window, axes, (True, False, False, False))
            found[0][image] = finished(precise[0], found[0])[0]
    return tuple([finished(grad, x) for grad in found])


cdef tuple _all_grads(const Loops[real]* simd, Layer layer, ndarray gy, wanted):
    if any(wanted[1:]):
        copy_images(simd, layer)
    found = _sample_grads(simd, layer, gy, wanted) if any(wanted[:3]) else (None, None, None)
    return found + (_weight_grad(simd, layer, gy) if wanted[3] else None,)


cdef tuple _sample_grads(const Loops[real]* simd, Layer layer, ndarray gy, wanted):
    """Give the gradients of the input, the offsets and the mask."""
    cdef vector[Index] first_block = vector[Index](layer.offset_groups + 1)
    cdef Index i, widest = 0, owners = layer.batch * layer.offset_groups
    for i in range(<Index>layer.blocks.size()):
        first_block[layer.blocks[i].offset_group + 1] = i + 1
        widest = max(widest, layer.blocks[i].width)

    # The partial sums should be no larger than the input, and the thread count must play no part.
    cdef Index affordable = max(layer.channels // layer.offset_groups // WIDEST_BLOCK, 2)
    cdef Index shares = min(first_block[1], affordable, ceil_div(ENOUGH_TASKS, owners))
    cdef ndarray gx = np.empty_like(layer.x) if wanted[0] else None
    cdef ndarray goffset = _zero_partials(shares, layer.offset) if wanted[1] else None
    cdef ndarray gmask = _zero_partials(shares, layer.mask) if wanted[2] else None
    cdef Scatter scatter = Scatter(
        shares, first_block.data(), layer.team.steps(layer.filters, 1, layer.weight_pitch),
        weight_rows(simd, layer), data(gy), data(gx), data(goffset), data(gmask),
        layer.team.scratch((layer.plane + 1) * widest if wanted[0] else 0),
    )
    cdef int threads = min(layer.team.threads, owners * shares)
    for i in prange(owners * shares, nogil=True, num_threads=threads, schedule="dynamic"):
        _scatter_share(simd, layer, &scatter, i)
    return gx, total(goffset), total(gmask)


cdef ndarray _zero_partials(Index count, like):
    return np.zeros((count,) + like.shape, like.dtype)


cdef void _scatter_share(
    const Loops[real]* simd, Layer layer, Scatter* scatter, Index task
) noexcept nogil:
    cdef Index share = take_digit(&task, scatter.shares)
    cdef const Index* first = scatter.first_block + take_digit(&task, layer.offset_groups)
    cdef Span blocks = share_of(share, scatter.shares, first[1] - first[0])
    cdef real* pixels = <real*>mine(scatter.pixels) if scatter.gx else NULL
    cdef real* gx
    cdef Index i, number, image = task
    cdef Block block
    cdef Tile tile
    for i in range(blocks.start, blocks.start + blocks.count):
        block = layer.blocks[first[0] + i]
        if pixels:
            clear(pixels, (layer.plane + 1) * block.width)
        for number in range(layer.tiles_per_image()):
            layer.find_tile(image * layer.tiles_per_image() + number, &tile)
            _scatter_tile(simd, layer, scatter, &tile, block, share, pixels)
        if pixels:
            gx = <real*>scatter.gx + (image * layer.channels + block.channel) * layer.plane
            simd.transpose(layer.plane, block.width, pixels, block.width, gx, layer.plane)


cdef void _scatter_tile(
    const Loops[real]* simd, Layer layer, Scatter* scatter, Tile* tile, Block block, Index share,
    real* pixels,
) noexcept nogil:
    cdef Ahead ahead
    cdef real* gy = _load_outputs(simd, layer, <real*>scatter.gy, tile, block, &ahead)
    cdef real* gsamples = <real*>mine(layer.samples)
    simd.product(tile.pixels.count, layer.taps * block.width, scatter.steps, gy, layer.filter_pitch,
                 <real*>scatter.weights + block.channel * layer.taps, gsamples, layer.sample_pitch,
                 NULL, False, &ahead)
    cdef Index tap, in_mask, in_offset
    cdef Index partial = share * layer.batch * layer.offset_groups * layer.taps * layer.pixels
    for tap in range(layer.taps):
        in_mask = layer.in_offsets(tile, block, tap, 1)
        in_offset = layer.in_offsets(tile, block, tap, layer.rank)
        simd.sample_grads(layer.tap_of(tile, tap), block.width, <real*>layer.offsets + in_offset,
                          advanced(<real*>layer.masks, in_mask),
                          advanced(<real*>layer.images, layer.in_images(tile.image, block)),
                          gsamples + tap * block.width, layer.sample_pitch, pixels,
                          advanced(<real*>scatter.goffset, partial * layer.rank + in_offset),
                          advanced(<real*>scatter.gmask, partial + in_mask))


cdef real* _load_outputs(
    const Loops[real]* simd, Layer layer, real* gy, Tile* tile, Block block, Ahead* ahead
) noexcept nogil:
    """Copy a tile of gy to channels-last. In place, its planes could all share one cache set."""
    cdef real* outputs = <real*>mine(layer.tile_outputs)
    cdef Index count = tile.pixels.count, left = layer.pixels - tile.pixels.start - count
    gy += layer.in_outputs(tile, block)
    simd.transpose(layer.filters, count, gy, layer.pixels, outputs, layer.filter_pitch)
    ahead.restart(count * layer.filters * layer.taps * block.width)
    ahead.add(gy + count, min(count, left), layer.filters, layer.pixels)
    return outputs


cdef ndarray _weight_grad(const Loops[real]* simd, Layer layer, ndarray gy):
    cdef Index i, size = layer.filters * layer.weight_pitch, owners = layer.blocks.size()
    cdef Index tiles = layer.batch * layer.tiles_per_image()
    cdef Index chunks = chunk_count(tiles, owners, size, PyArray_SIZE(layer.x) + PyArray_SIZE(gy))
    cdef ndarray partials = empty((chunks, layer.filters, layer.weight_pitch), PyArray_TYPE(gy))
    partials[..., layer.channels * layer.taps :] = 0  # the rows' padding is summed too
    cdef ndarray gw = np.empty_like(layer.w)
    cdef real* sums = <real*>data(partials)
    cdef real* source = <real*>data(gy)
    cdef Steps steps = layer.team.steps(TILE, layer.filter_pitch, layer.sample_pitch)
    for i in prange(chunks * owners, nogil=True, num_threads=layer.team.threads, schedule="guided"):
        _sum_weight_block(simd, layer, steps, source, layer.blocks[i % owners],
                          share_of(i // owners, chunks, tiles), sums + i // owners * size)
    partials = total(partials)
    move_weights(simd, layer, <real*>data(gw), <real*>data(partials), True)
    return gw


cdef void _sum_weight_block(
    const Loops[real]* simd, Layer layer, Steps steps, real* gy, Block block, Span tiles, real* gw
) noexcept nogil:
    cdef Tile tile
    cdef Index number
    cdef Ahead ahead
    for number in range(tiles.start, tiles.start + tiles.count):
        layer.find_tile(number, &tile)
        simd.product(layer.filters, layer.taps * block.width, Steps(steps.at, tile.pixels.count),
                     _load_outputs(simd, layer, gy, &tile, block, &ahead), 1,
                     sample_tile(simd, layer, &tile, block), gw + block.channel * layer.taps,
                     layer.weight_pitch, NULL, number > tiles.start, &ahead)
