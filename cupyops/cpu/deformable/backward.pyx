"""Deformable convolution's gradients, in two passes.

The weights' is a sum over pixels, cut into chunks. The input's is a scatter, which only a split by
channels keeps free of races; those of the offsets and the mask are found along the way.
"""

import numpy as np

from cupyops.cpu.deformable import columns

from cython.parallel cimport prange
from libc.string cimport memset
from libcpp.vector cimport vector
from numpy cimport NPY_DOUBLE, PyArray_NBYTES, PyArray_SIZE, PyArray_TYPE, import_array, ndarray

from cupyops.cpu.deformable.crowding cimport crowded_images
from cupyops.cpu.deformable.loops cimport DeformableLoops, doubles, floats
from cupyops.cpu.deformable.sampler cimport (
    TILE,
    WIDEST_BLOCK,
    Block,
    Sampler,
    Tile,
    copy_images,
    move_weights,
    sample_tile,
    weight_rows,
)
from cupyops.cpu.runtime.boundary cimport (
    advanced,
    data,
    empty,
    is_double,
    load,
    load_as,
    stage,
    store,
)
from cupyops.cpu.runtime.channels_last cimport clear
from cupyops.cpu.runtime.counting cimport ceil_div, share_of, take_digit
from cupyops.cpu.runtime.feature_maps cimport (
    Map,
    add_block,
    load_map,
    map_of,
    moved,
    read_block,
    stage_map,
    write_block,
)
from cupyops.cpu.runtime.partials cimport ENOUGH_TASKS, add_up, chunk_count, partials_for
from cupyops.cpu.runtime.team cimport Scratch, mine
from cupyops.cpu.simd.loops cimport Ahead, Index, Span, Steps, real

import_array()


cdef struct Scatter:
    # Each offset group's blocks are dealt into shares, each with its own partial goffset and gmask.
    Index shares
    const Index* first_block  # of each offset group
    Steps steps
    void* weights
    Map gx
    void* goffset
    void* gmask
    Scratch pixels


def grads(x, offset, mask, w, gy, deformation, *results):
    """Fill the gradients of x, offset, mask and w, of which any may be None."""
    if gy.size == 0:
        for result in results:
            if result is not None:
                result.fill(0)
        return
    # The scatter's tasks are whole blocks, so a lone block is better as two.
    width = WIDEST_BLOCK if len(x) * x.shape[1] > WIDEST_BLOCK else WIDEST_BLOCK // 2
    # `sample_grads` takes offsets and masks that are laid out like their gradients' plain sums.
    cdef Sampler sampler = Sampler(x, load(offset), load(mask), w, deformation, width)
    cdef ndarray gx, goffset, gmask, gw, upstream = load_map(gy)
    sampler.output = map_of(upstream)
    staged = [stage_map(results[0]), *[stage(result) for result in results[1:]]]
    gx, goffset, gmask, gw = staged
    if columns.pays(x, offset, w, deformation.window):
        columns.grads(sampler, upstream, gx, goffset, gmask, gw)
    elif is_double(x):
        _all_grads(doubles, sampler, upstream, gx, goffset, gmask, gw)
    else:
        _all_grads(floats, sampler, upstream, gx, goffset, gmask, gw)
    for image in () if gx is None or is_double(x) else crowded_images(sampler):
        _grad_in_float64(x, offset, mask, w, gy, deformation, slice(image, image + 1), gx)
    for values, result in zip(staged, results):
        store(values, result)


cdef _grad_in_float64(x, offset, mask, w, gy, deformation, slice image, gx):
    operands = [a if a is None else a[image] for a in (x, offset, mask, gy)]
    x, offset, mask, gy, w = [load_as(a, NPY_DOUBLE) for a in (*operands, w)]
    precise = np.empty(x.shape)
    grads(x, offset, mask, w, gy, deformation, precise, None, None, None)
    store(precise, gx[image])


cdef void _all_grads(
    const DeformableLoops[real]* simd, Sampler sampler, ndarray gy, ndarray gx, ndarray goffset,
    ndarray gmask, ndarray gw,
) except *:
    cdef bint of_samples = goffset is not None or gmask is not None
    if of_samples or gw is not None:
        copy_images(simd, sampler)
    if of_samples or gx is not None:
        _sample_grads(simd, sampler, gx, goffset, gmask)
    if gw is not None:
        _weight_grad(simd, sampler, gy, gw)


cdef void _sample_grads(
    const DeformableLoops[real]* simd, Sampler sampler, ndarray gx, ndarray goffset, ndarray gmask
) except *:
    cdef vector[Index] first_block = vector[Index](sampler.offset_groups + 1)
    cdef Index i, widest = 0, owners = sampler.batch * sampler.offset_groups
    for i in range(<Index>sampler.blocks.size()):
        first_block[sampler.blocks[i].offset_group + 1] = i + 1
        widest = max(widest, sampler.blocks[i].width)

    # The partial sums should be no larger than the input, and the thread count must play no part.
    cdef Index affordable = max(sampler.channels // sampler.offset_groups // WIDEST_BLOCK, 2)
    cdef Index shares = min(first_block[1], affordable, ceil_div(ENOUGH_TASKS, owners))
    cdef ndarray offset_sums = _zero_partials(shares, goffset)
    cdef ndarray mask_sums = _zero_partials(shares, gmask)
    cdef Scatter scatter = Scatter(
        shares, first_block.data(), sampler.team.steps(sampler.filters, 1, sampler.weight_pitch),
        weight_rows(simd, sampler), map_of(gx), data(offset_sums), data(mask_sums),
        sampler.team.scratch((sampler.plane + 1) * widest * (gx is not None)),
    )
    cdef int threads = min(sampler.team.threads, owners * shares)
    for i in prange(owners * shares, nogil=True, num_threads=threads, schedule="dynamic"):
        _scatter_share(simd, sampler, &scatter, i)
    add_up(offset_sums, goffset)
    add_up(mask_sums, gmask)


cdef ndarray _zero_partials(Index count, ndarray result):
    cdef ndarray partials = partials_for(count, result)
    if partials is not None:
        memset(data(partials), 0, PyArray_NBYTES(partials))
    return partials


cdef void _scatter_share(
    const DeformableLoops[real]* simd, Sampler sampler, Scatter* scatter, Index task
) noexcept nogil:
    cdef Index share = take_digit(&task, scatter.shares)
    cdef const Index* first = scatter.first_block + take_digit(&task, sampler.offset_groups)
    cdef Span blocks = share_of(share, scatter.shares, first[1] - first[0])
    cdef real* pixels = <real*>mine(scatter.pixels) if scatter.gx.first else NULL
    cdef Index i, number, image = task
    cdef Block block
    cdef Tile tile
    for i in range(blocks.start, blocks.start + blocks.count):
        block = sampler.blocks[first[0] + i]
        if pixels:
            clear(pixels, (sampler.plane + 1) * block.width)
        for number in range(sampler.tiles_per_image()):
            sampler.find_tile(image * sampler.tiles_per_image() + number, &tile)
            _scatter_tile(simd, sampler, scatter, &tile, block, share, pixels)
        if pixels:
            write_block(simd, moved(scatter.gx, image, block.channel, 0), block.width,
                        sampler.plane, pixels, block.width)


cdef void _scatter_tile(
    const DeformableLoops[real]* simd, Sampler sampler, Scatter* scatter, Tile* tile, Block block,
    Index share, real* pixels,
) noexcept nogil:
    cdef Ahead ahead
    cdef real* gy = _load_outputs(simd, sampler, tile, block, &ahead)
    cdef real* gsamples = <real*>mine(sampler.samples)
    simd.product(tile.pixels.count, sampler.taps * block.width, scatter.steps, gy,
                 sampler.filter_pitch, <real*>scatter.weights + block.channel * sampler.taps,
                 gsamples, sampler.sample_pitch, NULL, False, &ahead)
    cdef Index tap, in_mask, in_offset
    cdef Index partial = share * sampler.batch * sampler.offset_groups
    partial *= sampler.taps * sampler.pixels
    for tap in range(sampler.taps):
        in_mask = sampler.in_offsets(tile, block, tap, 1)
        in_offset = sampler.in_offsets(tile, block, tap, sampler.rank)
        simd.sample_grads(sampler.tap_of(tile, tap), block.width,
                          <real*>sampler.offsets.first + in_offset,
                          advanced(<real*>sampler.masks.first, in_mask),
                          advanced(<real*>sampler.images, sampler.in_images(tile.image, block)),
                          gsamples + tap * block.width, sampler.sample_pitch, pixels,
                          advanced(<real*>scatter.goffset, partial * sampler.rank + in_offset),
                          advanced(<real*>scatter.gmask, partial + in_mask))


cdef real* _load_outputs(
    const DeformableLoops[real]* simd, Sampler sampler, Tile* tile, Block block, Ahead* ahead
) noexcept nogil:
    """Copy a tile of gy. In place, its planes or its pixels could all share one cache set."""
    cdef real* outputs = <real*>mine(sampler.tile_outputs)
    cdef Index count = tile.pixels.count, left = sampler.pixels - tile.pixels.start - count
    cdef Map gy = sampler.in_output(tile, block)
    read_block(simd, gy, sampler.filters, count, outputs, sampler.filter_pitch)
    ahead.restart(count * sampler.filters * sampler.taps * block.width)
    add_block(ahead, moved(gy, 0, 0, count), sampler.filters, min(count, left))
    return outputs


cdef void _weight_grad(
    const DeformableLoops[real]* simd, Sampler sampler, ndarray gy, ndarray gw
) except *:
    cdef Index i, size = sampler.filters * sampler.weight_pitch, owners = sampler.blocks.size()
    cdef Index tiles = sampler.batch * sampler.tiles_per_image()
    cdef Index chunks = chunk_count(tiles, owners, size, PyArray_SIZE(sampler.x) + PyArray_SIZE(gy))
    cdef ndarray rows = empty((sampler.filters, sampler.weight_pitch), PyArray_TYPE(gw))
    cdef ndarray partials = partials_for(chunks, rows)
    partials[..., sampler.channels * sampler.taps :] = 0  # the rows' padding is summed too
    cdef real* sums = <real*>data(partials)
    cdef Steps steps = sampler.team.steps(TILE, sampler.filter_pitch, sampler.sample_pitch)
    for i in prange(chunks * owners, nogil=True, num_threads=sampler.team.threads,
                    schedule="guided"):
        _sum_weight_block(simd, sampler, steps, sampler.blocks[i % owners],
                          share_of(i // owners, chunks, tiles), sums + i // owners * size)
    add_up(partials, rows)
    move_weights(simd, sampler, <real*>data(gw), <real*>data(rows), True)


cdef void _sum_weight_block(
    const DeformableLoops[real]* simd, Sampler sampler, Steps steps, Block block, Span tiles,
    real* gw,
) noexcept nogil:
    cdef Tile tile
    cdef Index number
    cdef Ahead ahead
    for number in range(tiles.start, tiles.start + tiles.count):
        sampler.find_tile(number, &tile)
        simd.product(sampler.filters, sampler.taps * block.width,
                     Steps(steps.at, tile.pixels.count),
                     _load_outputs(simd, sampler, &tile, block, &ahead), 1,
                     sample_tile(simd, sampler, &tile, block), gw + block.channel * sampler.taps,
                     sampler.weight_pitch, NULL, number > tiles.start, &ahead)
